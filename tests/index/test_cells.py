import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casewise import InputError
from casewise_index.cells import distinct_names, holds_numbers, parse_number, parse_yes_no


@pytest.mark.parametrize(
    ("text", "decimal", "number"),
    [
        (" 1.5 ", "", 1.5),
        ("1,5", "", 1.5),
        ("\uff11\uff0e\uff15", "", 1.5),
        ("1,234", ",.", 1.234),
        ("1.234", ",.", 1.234),
        ("\u22122e-3", "", -0.002),
        ("1,234.5", "", 1234.5),
        ("1.234,5", "", 1234.5),
        ("1\u00a0234,5", "", 1234.5),
        ("1,234,567", "", 1234567),
        ("1,234", ".", 1234),
        ("1,234", ",", 1.234),
        ("1,234", "?", 1.234),
        ("1.234", ",", 1234),
        ("0,123", ".", 0.123),
    ],
)
def test_numbers_as_people_write_them(text, decimal, number):
    assert parse_number(text, decimal) == number


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">10000", "bound"),
        ("<0.1", "bound"),
        ("n.d.", "not measured"),
        ("inf", "not measured"),
        ("5 uM", "unit"),
        ("12%", "unit"),
        ("1,234", "thousands"),
        ("1_000", "not a number"),
        ("1e999", "too large"),
    ],
)
def test_what_is_no_number_is_named(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_number(text)


@given(st.floats(-1e29, 1e29))
def test_any_written_float_reads_back(number):
    assert parse_number(repr(number)) == number


def test_a_column_of_mostly_censored_values_is_still_numbers():
    assert holds_numbers(["1.5", ">10000", "n.d.", "n.d.", "5 uM", ""])
    assert not holds_numbers(["007", "010", "042"])
    assert not holds_numbers(["red", "NA", "green", "1"])


def test_yes_and_no():
    assert [parse_yes_no(text) for text in ("yes", "TRUE", "1.0", "1,00", "No", "0")] == [1, 1, 1, 1, 0, 0]
    assert math.isnan(parse_yes_no(" "))
    with pytest.raises(InputError, match="neither"):
        parse_yes_no("2")


def test_spellings_of_a_name_are_one_class():
    assert distinct_names(["melanoma", "Melanoma ", "melanoma", "NA", "None", "", "1", "1.0", "007"]) == [
        "007",
        "1",
        "melanoma",
        "NA",
        "None",
    ]
