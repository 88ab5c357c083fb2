"""Tables of numbers, as programs write them and as people and spreadsheets save them."""

import csv
import math
import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.core.errors import UserError
from trundle.core.files import read_text
from trundle.formats.names import LENGTHS, UNITS, is_column_name, with_unit

LIMIT_MB = 128
MAX_ROWS = 2_000_000
MAX_COLUMNS = 256
MAX_CELLS = 32_000_000
MAX_LINE = 16_384

_SEPARATORS = "\t;|, "  # A space stands for any run of white space. It is last, since it also splits at tabs.
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' ])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,250 is a thousand and more, or one and a quarter.
_DECIMAL = re.compile(r"[-+]?(?:\d*|[\d.]+(?=,)|[\d,]+(?=\.))([.,])\d+(?:[eE][-+]?\d+)?")
_COMMENT = re.compile(r'[ "]*(#(?![A-Z/0]+[!?]|N/A)|%|//|```)')  # A spreadsheet's #DIV/0! is no comment.
_LABEL = re.compile(r"^[#%/ ]*((columns|fields|format)\s*:)?", re.I)
_SPACED_UNIT = re.compile(rf"(?<=\w)\s+(?=[(\[])|(?<=[xyz])\s+(?:in\s+)?(?=({'|'.join(sorted(LENGTHS))})\b)", re.I)
_ONE_CELL = re.compile(r'"([^"]*)"')
_EMPTY = ' \t\u00a0,;|"\x1a'


@dataclass(frozen=True)
class Table:
    """The rows below a file's titles and header. Only the columns that are asked for must be numbers."""

    source: str
    """As messages name the file: "route lab.csv"."""
    header: tuple[str, ...]
    """Empty, or a name for each column."""
    notes: list[str]
    """The titles and comments above the rows."""
    values: np.ndarray
    """(rows, columns) float64, NaN where a cell is empty or text."""
    lines: np.ndarray
    """(rows,) the line that each row starts on, from 1."""
    _text: list[str]
    _separator: str
    _margin: int

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def text(self, row: int, column: int) -> str:
        _, cells = next(_rows(self._text, self._separator, self.source, self.lines[row] - 1))
        return cells[self._margin + column] if self._margin + column < len(cells) else ""

    def place(self, row: int) -> str:
        return f"Line {self.lines[row]} of the {self.source}"

    def columns(self, *indexes: int) -> np.ndarray:
        """(rows, len(indexes)) finite numbers."""
        chosen = self.values[:, indexes]
        for row, column in np.argwhere(~np.isfinite(chosen))[:1]:
            text = self.text(row, indexes[column])
            found = f"{self.place(row)} has {repr(text[:40]) if text else 'nothing'} in column {indexes[column] + 1}"
            if _AMBIGUOUS.fullmatch(text):
                raise UserError(
                    f"{found}, whose comma could mark decimals or thousands; write it with a point or none."
                )
            raise UserError(f"{found}, where a number belongs; mend or remove the line.")
        return chosen


def _rows(lines: Sequence[str], separator: str, source: str, first: int = 0) -> Iterator[tuple[int, list[str]]]:
    """Each row's line, from 1, and its cells up to the last filled one. A quoted cell may span lines."""
    start = 0  # Of the row being read, or 0 between rows.

    def feed() -> Iterator[str]:
        nonlocal start
        for index in range(first, len(lines)):
            line = lines[index]
            if start or (line.strip(_EMPTY) and not _COMMENT.match(line)):
                start = start or index + 1
                if separator == " ":  # A spreadsheet keeps such a line in one cell, and saves it so.
                    line = " ".join(line.split()).rstrip(",; ")
                    line = whole[1] if (whole := _ONE_CELL.fullmatch(line)) else line
                yield line + "\n"
        if start:
            raise csv.Error

    try:
        for cells in csv.reader(feed(), delimiter=separator, skipinitialspace=True):
            cells = [cell.strip() for cell in cells]
            while cells and not cells[-1]:
                cells.pop()
            yield start, cells
            start = 0
    except csv.Error:
        raise UserError(f"Line {start} of the {source} opens a quote that is never closed; mend the line.") from None


def _cells(line: str, separator: str) -> list[str]:
    """Of one line alone, which has none if it is a part of a quoted cell."""
    try:
        return next(_rows([line], separator, ""), (0, []))[1]
    except UserError:
        return []


def _number(cell: str, decimal: str = ",") -> float:
    """A cell's value, or NaN. `decimal` is the file's mark, which settles 1,250, or empty if nothing shows it."""
    if decimal != "," or "." not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    cell = unicodedata.normalize("NFKC", cell).replace("\u2212", "-")
    if grouped := _GROUPED.fullmatch(cell):
        if not _AMBIGUOUS.fullmatch(cell) or decimal not in ("", grouped[1]):
            cell = cell.replace(grouped[1], "")
        elif not decimal and grouped[1] == ",":
            return math.nan
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def _numbers(cells: Sequence[str]) -> int:
    return sum(not math.isnan(_number(cell)) for cell in cells)


def _dialect(lines: Sequence[str]) -> tuple[str, str, int]:
    """The separator under which most cells are numbers, the decimal mark, and the usual number of cells, or 0."""
    filled = [line for line in lines if line.strip(_EMPTY) and not _COMMENT.match(line)]
    sample = filled[:: len(filled) // 200 + 1]
    splits = {mark: [row for line in sample if _numbers(row := _cells(line, mark)) >= 2] for mark in _SEPARATORS}
    separator = max(splits, key=lambda mark: sum(_numbers(row) / sum(map(bool, row)) for row in splits[mark]))
    rows = splits[separator]
    plain = (cell for row in rows for cell in row if not _AMBIGUOUS.fullmatch(cell) and _numbers([cell]))
    marks = {found[1] for cell in plain if (found := _DECIMAL.fullmatch(cell))}
    if not marks and separator == ";" and not any("." in cell for row in rows for cell in row):
        marks = {","}  # Which is why such files have semicolons.
    width = Counter(map(len, rows)).most_common(1)[0][0] if rows else 0
    return separator, marks.pop() if len(marks) == 1 else "", width


def _first_row(rows: Iterator[tuple[int, list[str]]], width: int) -> int:
    """The line where the titles and the header end. A damaged first row still counts, so that it is reported."""
    first = 0
    for line, cells in rows:
        numbers = 0 if sum(map(is_column_name, cells)) >= 2 else _numbers(cells)
        if numbers >= 2 and (len(cells) == width or 2 * numbers > len(cells)):
            return first or line
        first = (first or line) if numbers and len(cells) == width else 0
    return first


def _header(above: Sequence[tuple[int, str]], separator: str, width: int, source: str) -> list[str]:
    """The names in the nearest line above the rows that has them, joined with any row of units below it."""
    units: list[str] = []
    for number, line in reversed(above):
        comment = bool(_COMMENT.match(line))
        line = _LABEL.sub("", line) if comment else line
        glued = _SPACED_UNIT.sub("_", line)  # Between spaces, `x (m)` and `x feet` are one name each.
        splits = [_cells(glued if separator == " " else line, separator), _cells(line, ",")]
        splits += [_cells(line, " "), _cells(glued, " ")]
        # Between separators, the last columns may have names and no values.
        fitting = [names for names in splits if len(names) == width]
        names = splits[0] if separator != " " and len(splits[0]) > width else next(iter(fitting), splits[0])
        bare = [name.strip(" ()[]-=:").lower() for name in names]
        known = sum(map(is_column_name, names))
        if len(names) >= 2 and not any(bare):
            continue  # A rule under the names.
        if not known and not units and sum(word in UNITS for word in bare) >= 2:
            units = bare
        elif len(names) == width or (len(names) > width and separator != " "):
            if known or (names == splits[0] and not (comment and separator == " ")):  # Or else it is a title.
                units += [""] * len(names)
                return list(map(with_unit, names, units))
        elif len(names) >= 2 and (known == len(names) if comment else known >= 2 or units):
            raise UserError(
                f"Line {number} of the {source} names {len(names)} columns ({', '.join(names)[:200]}) and the rows "
                f"have {width}; give each column one name, with no space in it."
            )
    if units:
        raise UserError(f"The {source} has a row of units and no names; add a line above it, such as `x,y`.")
    return []


def read_lines(path: Path, kind: str) -> list[str]:
    """The lines of a `kind` of file, such as "route"."""
    text = read_text(path, kind, LIMIT_MB)
    if text.count("\n") > MAX_ROWS:
        raise UserError(f"The {kind} {path} has more than the limit of {MAX_ROWS:,} lines; thin it out.")
    return text.split("\n")


def read_table(path: Path, kind: str) -> Table:
    return parse_table(read_lines(path, kind), f"{kind} {path}")


def parse_table(lines: list[str], source: str) -> Table:
    """A table whose rows hold at least two numbers each."""
    if max(map(len, lines)) > MAX_LINE:
        raise UserError(f"The {source} has a line of over {MAX_LINE:,} characters; put one point on a line.")
    separator, decimal, width = _dialect(lines)
    if not (first := width and _first_row(_rows(lines, separator, source), width)):
        raise UserError(f"The {source} has no rows of numbers; give it x and y on each line, with no units after them.")
    above = [(n, line) for n, line in enumerate(lines[: first - 1], 1) if line.strip(_EMPTY)][-200:]
    header = _header(above, separator, width, source)
    width = len(header) or width
    if width > MAX_COLUMNS or width * sum(map(bool, lines)) > MAX_CELLS:
        raise UserError(
            f"The {source} passes the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells; "
            "keep only the columns that are needed."
        )
    notes = [line for _, line in above]
    flat, starts, margin, repeated = array("d"), array("q"), width, set(notes)
    for line, cells in _rows(lines, separator, source, first - 1):
        if not cells or (starts and lines[line - 1] in repeated):  # Joined files repeat their header.
            continue
        # With names and separators, a row may end in empty cells or a remark. Otherwise none shows as the odd one.
        if len(cells) != width and not (header and separator != " " and not _numbers(cells[width:])):
            raise UserError(
                f"Line {line} of the {source} has {len(cells)} values where the others have {width} "
                f"('{lines[line - 1].strip()[:40]}'); mend or remove the line."
            )
        flat.extend([_number(cell, decimal) for cell in cells[:width]] + [math.nan] * (width - len(cells)))
        starts.append(line)
        if margin:  # A sheet that begins in column B has empty columns on its left.
            margin = min(margin, next(index for index, cell in enumerate(cells) if cell))
    values = np.frombuffer(flat).reshape(-1, width)[:, margin:]
    return Table(source, tuple(header[margin:]), notes, values, np.array(starts), lines, separator, margin)
