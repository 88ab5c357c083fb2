import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from trundle.core.errors import UserError
from trundle.formats import table
from trundle.formats.routes import from_table
from trundle.formats.table import read_table

POINTS = [[0.5, -1.25], [1234.5, 2], [3, 0.05]]
SAVED = {
    "clean": "x,y\n0.5,-1.25\n1234.5,2\n3,0.05\n",
    "bom and crlf": "\ufeffx,y\r\n0.5,-1.25\r\n1234.5,2\r\n3,5e-2",
    "decimal commas": "X;Y\n0,5;-1,25\n1234,5;2\n3;5,0E-02\n",
    "tabs and commas": "x\ty\n0,5\t-1,250\n1234,5\t2\n3\t0,05\n",
    "spaces and commas": "# x y\n0,5 -1,25\n1234,5  2\n3 0,05\n",
    "quoted commas": 'x,y\n"0,5","-1,25"\n"1.234,5",2\n3,"0,05"\n',
    "thousands": 'x,y\n0.5,-1.25\n"1,234.5",2\n3,0.05\n',
    "a mark for each column": "x;y\n0,5;-1.25\n1234,5;2\n3;0.05\n",
    "title and empty rows": "Run 3 of 2024;;\n;;\n\nx (m);y [m];\n0,5;-1,25;\n;;\n1234,5;2;\n3;0,05;\n\n",
    "column B": ",Lap,\n,x,y\n,0.5,-1.25\n,1234.5,2\n,3,0.05\n",
    "units row": "x,y\nm,m\n0.5,\u22121.25\n1234.5,2\n3,0.05\n",
    "units row that counts": "t;y;x\n[s];[cm];[mm]\n0;-125;500\n1;200;1234500\n2;5;3000\n",
    "row of dashes": "y x\n--- ---\n-1.25 0.5\n2 1234.5\n0.05 3\n",
    "lines in one cell each": '"0.5 -1.25",\n"1234.5 2",\n"3 0.05",\n',
    "other columns": 'note,y,x,more\n"a, b",-1.25,0.5,\n,2,1234.5,text\nc,0.05,3,\n',
    "millimetres": "x_mm,y (cm)\n500,-125\n1234500,200\n3000,5\n",
    "joined files": "x,y\n0.5,-1.25\nx,y\n1234.5,2\n3,0.05\n",
}


def read(folder, text):
    (folder / "t.csv").write_bytes(text.encode())
    return read_table(folder / "t.csv", "route")


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_numbers(tmp_path, form):
    found = read(tmp_path, SAVED[form])
    np.testing.assert_allclose(from_table(found).routes[0].points, POINTS)


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("1,250;2,500\n3,750;4,000\n", 1.25),
        ("1,250;2.5\n3,750;4.5\n", 1250),
        ("1.250;2,5\n3.750;4,5\n", 1250),
    ],
)
def test_the_other_numbers_settle_an_ambiguous_one(tmp_path, text, first):
    assert read(tmp_path, text).values[0, 0] == first


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n1,2\n3,n/a\n4,5\n", "Line 3 .* 'n/a' in column 2"),
        ("x,y\n#DIV/0!,2\n3,4\n4,5\n", "Line 2 .* '#DIV/0!' in column 1"),
        ("x,y\n1,nan\n3,4\n4,5\n", "Line 2 .* 'nan'"),
        ("1 2 3\n4 5 6\n7 8\n", "Line 3 .* 2 values where the others have 3"),
        ("x,y\n1,2\n3,4\n5,5,6\n", "Line 4 .* 3 values"),
        ("x,y,a,b\n1 m,2,3,4\n5 m,6,7,8\n", "Line 2 .* '1 m' in column 1"),
        ("x,y\n", "no rows of numbers"),
        ("", "no rows of numbers"),
        ("1," * 10_000, "a line of over"),
    ],
)
def test_a_bad_cell_is_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text).columns(0, 1)


def test_too_many_rows_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(table, "MAX_ROWS", 5)
    with pytest.raises(UserError, match="limit of 5 lines"):
        read(tmp_path, "1,2\n" * 6)


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e7, 1e7)] * 3), min_size=1, max_size=6),
    style=st.sampled_from([(",", "."), (", ", "."), (";", ","), ("\t", ","), (" ", "."), (" ", ",")]),
    form=st.sampled_from(["{!r}", "{:.3f}", "{:.4e}"]),
)
def test_any_numbers_come_back(tmp_path_factory, rows, style, form):
    cells = [[form.format(value) for value in row] for row in rows]
    text = "\n".join(style[0].join(cell.replace(".", style[1]) for cell in row) for row in cells)
    # `1,250` may be a thousand times as much, so unless another cell settles it, it is left to be refused.
    unsure = np.array([[style[1] == "," and len(cell.partition(".")[2]) == 3 for cell in row] for row in cells])
    assume(unsure.sum(axis=1).max() < 2)  # Or even the separator is in doubt.
    values = read(tmp_path_factory.getbasetemp(), text).values
    known = ~(unsure & np.isnan(values))
    np.testing.assert_array_equal(values[known], np.array(cells, float)[known])


@given(st.text('012.,;\t "#xye-\n', max_size=40))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        assert np.isfinite(read(tmp_path_factory.getbasetemp(), text).columns(0, 1)).all()
    except UserError as error:
        assert "t.csv" in str(error)
