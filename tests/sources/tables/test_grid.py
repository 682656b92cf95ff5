import numpy as np
import pytest

from aecli.sources.tables.body import number_columns


@pytest.mark.parametrize(
    "text, separator, comma",
    [
        ("1.5,-2e3\r\n 3,4", ",", False),
        ('"1.5","-2E+03"\r\n"3",4', ",", False),
        ('"1,5";-2000\n3;4,0', ";", True),
        ("  1.5 \t -2000 \n3 4", " ", False),
        ("1,5\t-2000\n3\t4", "\t", True),
    ],
)
def test_plain_numbers(text, separator, comma):
    np.testing.assert_array_equal(number_columns(text, separator, 2, comma), [[1.5, 3], [-2e3, 4]])


@pytest.mark.parametrize(
    "text",
    ["", "1;2;3\n4", "1;\n3;4", "1.000;2", "1 000;2", '"1;2"', "1e999;2", "1;2\n\n3;4", "1;null"],
)
def test_anything_else_is_left_for_a_closer_look(text):
    assert number_columns(text, ";", 2, comma=True) is None
