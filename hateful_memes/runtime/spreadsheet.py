"""Users' text in a CSV cell, such that a spreadsheet neither runs it nor turns it into a number or a date."""

import re

_MARK = "'"
_FORMULA = re.compile(r"[\t\r\n]|[\s\0\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")
_CONSTANT = re.compile(r"\s*(true|false|#[a-z/0]+[!?]|#n/a)\s*", re.IGNORECASE)
# The only words in a number, a date or a time: months, days, AM and PM, an exponent, and ISO 8601's T and Z.
_WORD_OF_A_VALUE = re.compile(
    r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
    r"|(mon|tues?|wed(nes)?|thu(rs)?|fri|sat(ur)?|sun)(day)?|(?<=\d)\s*(am?|pm?|[etz])",
    re.IGNORECASE,
)


def safe_cell(text: str) -> str:
    """The text, after an apostrophe if a spreadsheet would take it for anything else. Quoting alone does not do that.

    >>> [safe_cell(text) for text in ("=1+1", "007", "9/11", "7 cats")]
    ["'=1+1", "'007", "'9/11", '7 cats']
    """
    needs_mark = text.startswith(_MARK) or _FORMULA.match(text) or _CONSTANT.fullmatch(text) or _is_a_value(text)
    return _MARK + text if needs_mark else text


def cell_text(cell: str) -> str:
    """The text that `safe_cell` was given. A cell that it cannot have written stays as it is."""
    return cell[1:] if safe_cell(cell[1:]) == cell else cell


def _is_a_value(text: str) -> bool:
    return any(map(str.isdigit, text)) and not any(map(str.isalpha, _WORD_OF_A_VALUE.sub("", text)))
