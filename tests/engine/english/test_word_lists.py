import csv
from pathlib import Path

import pytest

from nl2sql_engine.english.dates import names_relative_period
from nl2sql_engine.english.phrasing import asks_for_change, is_vague, may_be_about_schema
from nl2sql_engine.english.replies import declines

RULES = {
    "change": asks_for_change,
    "relative": names_relative_period,
    "vague": is_vague,
    "schema": may_be_about_schema,
    "declines": declines,
}
_, *CASES = csv.reader(Path(__file__).with_name("cases.tsv").read_text().splitlines(), "excel-tab")


@pytest.mark.parametrize(("rule", "text", "verdict"), CASES)
def test_word_lists(rule, text, verdict):
    assert RULES[rule](text) == (verdict == "yes")
