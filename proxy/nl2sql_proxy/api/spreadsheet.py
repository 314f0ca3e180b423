"""Writes cells so that a spreadsheet which opens a CSV file shows them as they are."""

import re

NUMBER = re.compile(r"[-+]?\d+(\.\d+)?([eE][-+]?\d+)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(\w*ary|ch|il|e|y|ust|\w*ber)?"
_CONVERTED = re.compile(
    rf"(?i)true|false|(?=.*\d)[\d\s.,:/%$€£()+-]*(({_MONTH}|[ap]m|e)[\d\s.,/+-]*)?"
)
_SURVIVES = re.compile(r"0|-?[1-9]\d{0,10}")
_FORMULA = re.compile(r"[\t\r\n]|\s*[-=+@\uff1d\uff0b\uff0d\uff20]")


def for_spreadsheet(cell: str | None, *, is_text: bool = False) -> str | None:
    """Puts an apostrophe before a formula, and before text such as 007 that would be changed."""
    if not cell or _SURVIVES.fullmatch(cell):
        return cell
    is_formula = _FORMULA.match(cell) and not NUMBER.fullmatch(cell)
    return f"'{cell}" if is_formula or (is_text and _CONVERTED.fullmatch(cell.strip())) else cell
