"""What is kept of JSON documents, and what is not."""

import json
import random

import pytest

from nl2sql_catalog.profiling.parts import DOCUMENT_CHARACTERS, MOST_PARTS, parts_of
from nl2sql_catalog.schema import Column


def described(documents, column="doc", **fields):
    cells = [json.dumps(each)[:DOCUMENT_CHARACTERS] for each in documents]
    parts = parts_of("things", Column(column, "json", nesting="json", **fields), cells)
    return {".".join(part.path): (part.type, *part.values) for part in parts}


def test_paths_types_and_few_values():
    documents = [{"a": {"b": "xy"[n % 2]}, "n": n, "l": [{"ok": True}]} for n in range(100)]
    assert described([*documents, {"rare": 1.5}, None]) == {
        "a.b": ("text", "x", "y"),
        "l.[].ok": ("boolean",),
        "n": ("number",),
        "rare": ("number",),
    }


def test_a_document_that_was_cut_gives_its_start():
    assert described([{"kind": "a", "body": "x" * 5000}]) == {"kind": ("text", "a")}


@pytest.mark.parametrize(
    "documents",
    [
        [{"note": "write to secret@example.com"}, {"note": "secret"}],
        [{"last_name": "Secret"}],
        [{"customer": {"name": "Secret"}}],
        [{"address": {"town": "Secret"}}],
        [["secret@example.com"]],
        [{"secret@example.com": 1}],
        [{"secret-20240101": 1}],
        [{"Jane Secret": "yes", "Bob Roe": "no"}] * 5,
        [[{"name": "password", "value": "secret"}]],
        [{"body": '{"password": "secret"}'}],
        [{"by_user": {"secret": 1}}],
        [{f"secret {name}": 1} for name in "abcd"],
    ],
)
def test_personal_values_and_keys_that_are_data_are_left_out(documents):
    assert described(documents)
    assert "secret" not in str(described(documents)).lower()


def test_an_admin_can_clear_a_column():
    assert described([{"user_name": "bot"}], is_cleared=True) == {"user_name": ("text", "bot")}


def test_any_text_gives_few_printable_parts():
    dice = random.Random(0)

    def value(depth):
        text = "".join(dice.choices("ab\n\0'\u2028 é", k=dice.randrange(4)))
        if depth == 0 or dice.random() < 0.2:
            return dice.choice([text, None, True, 1e308, -(10**30)])
        children = [value(depth - 1) for _ in range(dice.randrange(4))]
        return dice.choice([children, {f"{text}{n}": child for n, child in enumerate(children)}])

    for _ in range(200):
        cells = [json.dumps(value(8))[: dice.choice([9, DOCUMENT_CHARACTERS])] for _ in range(3)]
        parts = parts_of("t", Column("c", "json"), [*cells, "[" * DOCUMENT_CHARACTERS])
        assert len(parts) <= MOST_PARTS
        assert all("".join(part.path + part.values).isprintable() for part in parts)
