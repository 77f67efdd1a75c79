import numpy as np
import pytest

from oddsmith.engine.native.csv_numbers import PlainNumbers


def test_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=20_000) * 10.0 ** rng.integers(-4, 6, 20_000)).tolist()
    cells = [form % value for value in values for form in ("%r", "%.4f", "%.18e", "%.3E", "%.0f.")]
    # Halfway between two doubles, and either side of it.
    cells += [f"{2**52 + k}.{tail}" for k in range(50) for tail in ("5", "499", "501")]
    cells += ["-0", ".5", "0.000000000000000000001", "1e22", "00012"]
    text = "\n".join([*cells, ""]).encode()
    numbers, _ = PlainNumbers({0: True}).split(text, (len(cells), 1), ",", [0])
    assert numbers[0].tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_the_other_wanted_columns_come_back_as_they_were():
    text = b'1,5;"a;""b""";x;7\r\nNA;;"y;";\r\n-2;5" tall;z;-8\r\n'
    plain = PlainNumbers({0: True, 3: False}, mark=",", has_na=True)
    numbers, rest = plain.split(text, (3, 4), ";", [0, 1, 3])
    np.testing.assert_array_equal([numbers[0], numbers[3]], [[1.5, np.nan, -2], [7, np.nan, -8]])
    assert rest == b'"a;""b"""\n\n5" tall\n'


@pytest.mark.parametrize("cell", ["NA", "-", "1.5", "1e3", " 1", "1x", '"1"', "1" * 20, "9" * 17])
def test_a_column_with_anything_else_is_struck_off(cell):
    plain = PlainNumbers({0: True, 1: False})
    assert plain.split(f"1,2\n3,{cell}\n".encode(), (2, 2), ",", [0, 1])[0] == {}
    assert plain.has_decimals == {0: True}


@pytest.mark.parametrize(
    "text",
    [
        b"1,a\n2\n",
        b"1,a\n2,b,c\n",
        b"1,a\n\n",
        b'1,"a\n2,b"\n',
        b"1,a\n",
        b"1,a\n2,b\n3,c\n",
        b"1,a\n2,b",
        b"1,a\r2,b\n",
    ],
)
def test_irregular_lines_are_left_to_the_general_parser(text):
    plain = PlainNumbers({0: True})
    assert plain.split(text, (2, 2), ",", [0, 1])[0] == {}
    assert plain.has_decimals == {0: True}
