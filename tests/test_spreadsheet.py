import pytest

from hateful_memes.runtime.spreadsheet import cell_text, safe_cell

FORMULAS = ["=1+1", "+cake", "-cake", "@SUM(A1)", "  =1+1", "\tcake", "\r=1", "\uff1d1+1"]
VALUES = ["007", "9/11", "1e5", "50%", "$5", "(5)", "12:30 PM", "May 5", "2024-05-01T10:00:00Z", "TRUE", "#N/A"]


@pytest.mark.parametrize("text", [*FORMULAS, *VALUES, "'007", "'tis cake"])
def test_what_a_spreadsheet_would_change_is_marked_and_comes_back(text):
    assert safe_cell(text) == f"'{text}"
    assert cell_text(safe_cell(text)) == text


@pytest.mark.parametrize("text", ["", "cake", "7 cats", "may", "inbox/1.png", "1.png", "a1", "e5", "x = 1", "#cake"])
def test_other_text_is_left_alone(text):
    assert safe_cell(text) == cell_text(text) == text


def test_an_apostrophe_of_the_users_own_is_kept():
    assert cell_text("'tis cake") == "'tis cake"
