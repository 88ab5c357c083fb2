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
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}([,' \u00a0\u202f]\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}([.' \u00a0\u202f]\d{3})+(,\d*)?"),
}
_EMPTY = ' \t\u00a0,;|"\x1a'


@dataclass(frozen=True)
class _Dialect:
    separator: str | None  # None is any run of white space.
    decimal: str

    def split(self, line: str) -> list[str]:
        """A line's cells, up to its last filled one."""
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
        if self.decimal == ".":
            try:
                return float(cell)
            except ValueError:
                pass
        cell = cell.strip().replace("\u2212", "-")
        if _GROUPED[self.decimal].fullmatch(cell):
            cell = re.sub(rf"[^-\d{self.decimal}]", "", cell)
        elif self.decimal == "," and "." in cell:
            return math.nan
        try:
            return float(cell.replace(self.decimal, "."))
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
    dialects = [_Dialect(separator, mark) for separator in ("\t", ";", "|", ",", None) for mark in ".,"]
    best = max(dialects, key=merit)
    if best.decimal == "." and not any("." in line for line in sample):
        return _Dialect(best.separator, ",")  # With no point in sight, `1,250` is no thousand.
    return best


def _header(lines: Sequence[str], dialect: _Dialect, width: int) -> list[str]:
    """The nearest line above the data that has a name for each column."""
    for line in reversed(lines):
        line = line.lstrip("#% ")
        for splitter in (dialect, _Dialect(",", "."), _Dialect(None, ".")):
            joined = line if splitter.separator else re.sub(r"\s+(?=[(\[])", "", line)
            names = splitter.split(joined)
            # Between separators, the last columns may have names and no values.
            fits = len(names) >= width if splitter is dialect and dialect.separator else len(names) == width
            if fits and not splitter.numbers(names):
                return names[:width]
    return []


def read_table(path: Path, kind: str) -> Table:
    """Read a `kind` of file (such as "route") whose rows hold at least two numbers each."""
    source = f"{kind} {path}"
    text = read_text(path, kind, LIMIT_MB)
    if text.count("\n") > MAX_ROWS:
        raise UserError(f"The {source} has more than the limit of {MAX_ROWS:,} lines; thin it out.")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(_EMPTY)]
    if any(len(line) > MAX_LINE for _, line in lines):
        raise UserError(f"The {source} has a line of over {MAX_LINE:,} characters; put one point on a line.")
    body = [entry for entry in lines if not entry[1].lstrip(' "').startswith(("#", "%"))]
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

    def is_data(line: str) -> bool:
        cells = dialect.split(line)
        numbers = dialect.numbers(cells)
        if len(cells) == width and (numbers >= 2 or dialect.numbers(cells[:1])):
            return True
        return numbers >= 2 and 2 * numbers > len(cells)

    body = body[next(i for i, (_, line) in enumerate(body) if is_data(line)) :]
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
    margin = int(np.isfinite(values).any(axis=0).argmax())  # Empty or text columns on the left.
    return Table(source, tuple(header[margin:]), values[:, margin:], body, dialect, margin)


def _ragged(cells: list[str], width: int, dialect: _Dialect) -> bool:
    """Whether a row differs only by empty cells or a remark at its end."""
    return not dialect.numbers(cells[width:])
