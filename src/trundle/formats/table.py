"""Tables of numbers, as programs write them and as people and spreadsheets save them."""

import csv
import math
import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from trundle.errors import UserError
from trundle.files import read_text

LIMIT_MB = 128
MAX_ROWS = 2_000_000
MAX_COLUMNS = 256
MAX_CELLS = 32_000_000
MAX_LINE = 16_384

# Factors to metres and seconds for a unit in a column's name, as in `x_mm` or `time (ms)`.
_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "km": 1000.0, "ft": 0.3048, "s": 1.0, "sec": 1.0}
_UNITS |= {"ms": 1e-3, "us": 1e-6, "ns": 1e-9}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \u00a0\u202f])\d{3}(\1\d{3})*(?!\1)([.,]\d+)?")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,250 is a thousand and more, or one and a quarter.
_DECIMAL_MARK = re.compile(r"([.,])\d+([eE][-+]?\d+)?$")
_COMMENT = re.compile(r'[ "]*(#(?![A-Z/0]+[!?]|N/A)|%|```)')  # A spreadsheet's #DIV/0! is no comment.
_ONE_CELL = re.compile(r'"[^"]*"')
_EMPTY = ' \t\u00a0,;|"\x1a'


@dataclass(frozen=True)
class _Dialect:
    separator: str | None  # None is any run of white space.
    thousands: str = ""  # The mark that groups digits in an ambiguous number.

    def split(self, line: str) -> list[str]:
        """A line's cells, up to its last filled one."""
        if self.separator is None:  # A spreadsheet keeps such a line in one cell, and saves it so.
            line = line.rstrip(",; \t")
            line = line[1:-1] if _ONE_CELL.fullmatch(line) else line
        if '"' in line:
            line = line if self.separator else " ".join(line.split())
            cells = next(csv.reader([line], delimiter=self.separator or " ", skipinitialspace=True))
        else:
            cells = line.split(self.separator)
        while cells and not cells[-1].strip():
            cells.pop()
        return cells

    def number(self, cell: str) -> float:
        """A cell's value, or NaN if it is no number."""
        if self.thousands != ".":
            try:
                return float(cell)
            except ValueError:
                pass
        cell = cell.strip().replace("\u2212", "-")
        grouped = _GROUPED.fullmatch(cell)
        if grouped and (grouped[1] == self.thousands or not _AMBIGUOUS.fullmatch(cell)):
            cell = cell.replace(grouped[1], "")
        try:
            return float(cell.replace(",", "."))
        except ValueError:
            return math.nan

    def numbers(self, cells: list[str]) -> int:
        return sum(not math.isnan(self.number(cell)) for cell in cells)


@dataclass(frozen=True)
class Table:
    """The rows below a file's titles and header. Only the columns that are asked for must be numbers."""

    source: str  # As messages name the file: "route lab.csv".
    header: tuple[str, ...]  # Empty, or a name for each column.
    values: np.ndarray  # (rows, columns) float64, NaN where a cell is empty or text.
    _lines: list[tuple[int, str]]
    _dialect: _Dialect
    _first_column: int

    def counts(self, *columns: int) -> bool:
        """Whether these columns hold no fractions, as frame numbers and ids do not."""
        return not (np.nan_to_num(self.values[:, columns], posinf=0, neginf=0) % 1).any()

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def find(self, *names: str) -> int | None:
        """The column with the first of `names` that occurs, whatever its case, unit or prefix."""
        columns = ["_".join(_name_and_unit(name)[0]) for name in self.header]
        for name in names:
            if name in columns:
                return columns.index(name)
        for name in names:  # `position_x` finds `field.pose.pose.position.x`.
            for index, column in enumerate(columns):
                if "_" in name and column.endswith(f"_{name}"):
                    return index
        return None

    def text(self, row: int, column: int) -> str:
        cells = self._dialect.split(self._lines[row][1])[self._first_column :]
        return cells[column].strip() if column < len(cells) else ""

    def line(self, row: int) -> int:
        return self._lines[row][0]

    def columns(self, *indexes: int) -> np.ndarray:
        """(rows, len(indexes)) finite numbers, in metres or seconds where the header names a unit."""
        chosen = self.values[:, indexes]
        for row, column in np.argwhere(~np.isfinite(chosen))[:1]:
            text = self.text(row, indexes[column])
            found = f"'{text[:40]}'" if text else "nothing"
            raise UserError(
                f"Line {self.line(row)} of the {self.source} has {found} in column {indexes[column] + 1}, "
                "where a number belongs; mend or remove the line."
            )
        return chosen * [_name_and_unit(self.header[i])[1] if self.header else 1.0 for i in indexes]


def _name_and_unit(name: str) -> tuple[list[str], float]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[XY]\b)", " ", name).lower())
    if len(words) > 1 and words[-1] in _UNITS:
        return words[:-1], _UNITS[words[-1]]
    return words, 1.0


def _choose_dialect(sample: Sequence[str]) -> _Dialect:
    """The dialect under which most cells are numbers and fewest are not."""

    def merit(dialect: _Dialect) -> float:
        rows = [[cell for cell in dialect.split(line) if cell.strip()] for line in sample]
        counts = [(dialect.numbers(cells), len(cells)) for cells in rows]
        return sum(numbers / cells for numbers, cells in counts if numbers >= 2)

    # Ties go to the earlier one. White space is last, since it also splits at tabs and beside commas.
    best = max(map(_Dialect, ("\t", ";", "|", ",", None)), key=merit)
    cells = [cell.strip() for line in sample for cell in best.split(line) if best.numbers([cell])]
    marks = {
        found[1]
        for cell in cells
        if not _AMBIGUOUS.fullmatch(cell) and (found := _DECIMAL_MARK.search(cell)) and cell.count(found[1]) == 1
    }
    # A mark groups thousands only where the file's other numbers show that its decimal mark is the other one.
    return _Dialect(best.separator, "," if marks == {"."} else "." if marks == {","} else "")


def _header(lines: Sequence[str], dialect: _Dialect, width: int) -> list[str]:
    """The nearest line above the data that has a name for each column, joined with any row of units below it."""
    units = [""] * width
    for line in reversed(lines):
        names = _names(line.lstrip("#% "), dialect, width)
        bare = [name.strip(" ()[]-").lower() for name in names]
        # One such word may be a name, as `s` is for the way along a track. Positions have two.
        if names and (not any(bare) or sum(word in _UNITS for word in bare) >= 2):
            units = [unit if unit in _UNITS else "" for unit in bare]
        elif names:
            return [f"{name} {unit}".strip() for name, unit in zip(names, units, strict=True)]
    return []


def _names(line: str, dialect: _Dialect, width: int) -> list[str]:
    """A line's cells, if it has one for each column and none is a number."""
    for splitter in (dialect, _Dialect(","), _Dialect(None)):
        names = splitter.split(line if splitter.separator else re.sub(r"(?<=\w)\s+(?=[(\[])", "", line))
        # Between separators, the last columns may have names and no values.
        fits = len(names) >= width if splitter is dialect and dialect.separator else len(names) == width
        if fits and not splitter.numbers(names):
            return names[:width]
    return []


def _first_row(lines: Sequence[str], dialect: _Dialect, width: int) -> int:
    """Where the titles and the header end. A damaged first row still counts, so that it is reported."""
    first = None
    for index, cells in enumerate(map(dialect.split, lines)):
        numbers = dialect.numbers(cells)
        if numbers >= 2 and (len(cells) == width or 2 * numbers > len(cells)):
            break
        first = (index if first is None else first) if numbers and len(cells) == width else None
    return index if first is None else first


def read_table(path: Path, kind: str) -> Table:
    """Read a `kind` of file (such as "route") whose rows hold at least two numbers each."""
    source = f"{kind} {path}"
    text = read_text(path, kind, LIMIT_MB)
    if text.count("\n") > MAX_ROWS:
        raise UserError(f"The {source} has more than the limit of {MAX_ROWS:,} lines; thin it out.")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(_EMPTY)]
    if any(len(line) > MAX_LINE for _, line in lines):
        raise UserError(f"The {source} has a line of over {MAX_LINE:,} characters; put one point on a line.")
    body = [entry for entry in lines if not _COMMENT.match(entry[1])]
    sample = [line for _, line in body[:: len(body) // 100 + 1]]
    dialect = _choose_dialect(sample)
    widths = Counter(len(cells) for cells in map(dialect.split, sample) if dialect.numbers(cells) >= 2)
    if not widths:
        raise UserError(f"The {source} has no rows of numbers; give it one point on each line.")
    width = widths.most_common(1)[0][0]
    if width > MAX_COLUMNS or width * len(body) > MAX_CELLS:
        raise UserError(
            f"The {source} passes the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells; "
            "keep only the columns that are needed."
        )

    body = body[_first_row([line for _, line in body], dialect, width) :]
    above = [line for n, line in lines[:200] if n < body[0][0]]
    header = _header(above, dialect, width)
    if above:  # Files that were joined end to end repeat their header.
        body = [entry for entry in body if entry[1] != above[-1]]

    flat = array("d")
    for n, line in body:
        cells = dialect.split(line)
        # Without separators or names, nothing shows which cell is the odd one.
        if len(cells) != width and not (header and dialect.separator and _ragged(cells, width, dialect)):
            raise UserError(
                f"Line {n} of the {source} has {len(cells)} values where the others have {width} "
                f"('{line.strip()[:40]}'); mend or remove the line."
            )
        flat.extend(map(dialect.number, cells[:width]))
        flat.extend([math.nan] * (width - len(cells)))
    values = np.frombuffer(flat).reshape(-1, width)
    # A sheet that begins in column B has empty columns on its left.
    filled = [
        any(cell.strip() for cell in column)
        for column in zip(*(dialect.split(line) for _, line in body[:100]), strict=False)
    ]
    margin = filled.index(True)
    return Table(source, tuple(header[margin:]), values[:, margin:], body, dialect, margin)


def _ragged(cells: list[str], width: int, dialect: _Dialect) -> bool:
    """Whether a row differs only by empty cells or a remark at its end."""
    return not dialect.numbers(cells[width:])
