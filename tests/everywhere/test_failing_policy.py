"""A filter or mask that fails on a withheld value does not show it, on any way in."""

import pytest

from nl2sql_engine.databases.policy_errors import may_quote_values
from tests.support.sites import ERRORS, ONE_PER_DIALECT, ask, fails_with, quoted, rows
from tests.support.web import HTTP, signed_in

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")
FAILS_ON_TEXT = {
    "postgresql": "note::int",
    "mysql": "length(uuid_to_bin(note))",
    "sqlite": "json_extract('1', note)",
}
POLICY = """
[[policy]]
users = ["alice"]
rows.filtered = "{failing} = 4"
mask.masked.note = "{failing}"

[[policy]]
users = ["bob"]
rows.filtered = "lower(note) IN ('secret')"
"""
WITHHELD = "may quote what your policy withholds"


def test_its_error_is_withheld(site, library, tmp_path):
    for table in ("filtered", "masked"):
        library.run(f"CREATE TABLE {table} (note text); INSERT INTO {table} VALUES ('Secret')")
        library.grant(table)
    failing = FAILS_ON_TEXT[site.make]
    (file := tmp_path / "nl2sql.toml").write_text(POLICY.format(failing=failing))
    with (
        site.start_proxy("--config", file, *HTTP) as proxy,
        library.connect("alice", proxy) as alice,
        library.connect("bob", proxy) as bob,
        signed_in(proxy, library.name, "alice") as api,
    ):
        for sql in ("SELECT note FROM filtered", "SELECT note FROM masked"):
            teach = f"SELECT nl2sql_teach('the notes', {quoted(sql)})"
            for run, statement in [(rows, sql), (rows, sql), (ask, sql), (rows, teach)]:
                with pytest.raises(ERRORS, match=WITHHELD) as caught:
                    run(alice, statement)
                assert "Secret" not in str(caught.value)
            reply = api.call("ask", question=f"echo {sql}").text
            assert WITHHELD in reply
            assert "Secret" not in reply
        with fails_with("42S22" if site.make == "mysql" else "42703", "nope"):
            rows(alice, "SELECT nope FROM filtered")
        with pytest.raises(ERRORS, match="Secret"):  # His filter cannot fail, so this is his own.
            rows(bob, f"SELECT {failing} FROM filtered")
    assert "Secret" not in proxy.log


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("owner = :user OR id IN (SELECT id FROM shares WHERE (who = :user))", False),
        ("'****'||RIGHT(card, 4)", False),
        ("note::int = 4", True),
        ("cast(note AS int) = 4", True),
        ("attrs->>'tenant' = :tenant", True),
        ("own.lower(note) = 'a'", True),
        ('"lower"(note) = 1', True),
        ("parse /* lower */ (note)", True),
        ("1+parse\n(note)", True),
    ],
)
def test_which_expressions_may_quote_a_value(expression, expected):
    assert may_quote_values(expression) is expected
