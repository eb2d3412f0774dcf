import csv
import io
import re
from decimal import Decimal

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tonrail.formatting.csv_export import encode_csv, write_csv


def format_csv_row(*cells):
    file = io.StringIO(newline="")
    write_csv(file, ["column"] * len(cells), [cells])
    return file.getvalue()


def parse_csv(text, delimiter=","):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "  =1", "＝1", "-1:ab"])
def test_text_that_would_be_a_formula_is_marked_as_text(text):
    assert parse_csv(format_csv_row(text))[1] == [f"'{text}"]


def test_numbers_and_ordinary_text_are_unchanged():
    cells = ["-1.5", -3, Decimal("-0.25"), "a=b", 'Иван, "Ваня"', "one\ntwo", None]
    assert parse_csv(format_csv_row(*cells))[1] == ["-1.5", "-3", "-0.25", *cells[3:6], ""]


@given(st.text('=+@;,\t\r\n" a', max_size=12), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whichever_separator_the_spreadsheet_splits_on(text, delimiter):
    rows = parse_csv(format_csv_row("first", text, "last"), delimiter)
    assert not [cell for row in rows for cell in row if re.match(r"\s*[=+@]", cell)]


CELL_ALPHABET = "=+-@＝;,.\t\r\n\0\"' a1Ё"


@given(st.lists(st.text(CELL_ALPHABET, max_size=4) | st.just("a"), min_size=1, max_size=3))
@example(["a", "-1.5", ""])
@example([""])
@example(["a,b", "c"])
def test_the_streamed_encoder_writes_exactly_what_the_file_writer_does(cells):
    assert "".join(encode_csv(["column"] * len(cells), [[], [cells]])) == format_csv_row(*cells)


def test_the_streamed_encoder_treats_every_ascii_character_as_the_file_writer_does():
    for character in map(chr, range(128)):
        for cell in (character, f"{character}=1", f"a{character}=1", f"-1{character}", "-1.+1"):
            assert "".join(encode_csv(["column"], [[[cell]]])) == format_csv_row(cell)
