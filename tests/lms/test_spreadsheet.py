import csv
import io

import pytest

from collatelab.report.spreadsheet import csv_text


def read_back(*row):
    (found,) = csv.reader(io.StringIO(csv_text([row]), newline=""))
    return found


def test_numbers_and_blanks():
    row = read_back(7.0, 100, 0.1 + 0.2, -1.5, -0.0, None, float("nan"))
    assert row == ["7", "100", "0.3", "-1.5", "0", "", ""]


def test_text_reads_back_unchanged():
    row = ["Ng, Jr.", 'a "b"', "two\nlines", "a\rb", "007", "学生"]
    assert read_back(*row) == row


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\r1"])
def test_a_formula_stays_text(text):
    assert read_back(text) == ["'" + text]
