import json

import pglast
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.databases.postgres.tokens import postgres_token_rules
from nl2sql_engine.parameters import Parameter, as_list
from nl2sql_engine.templates.binding import bind
from nl2sql_proxy.config.settings import Settings
from nl2sql_proxy.databases.base import database_at
from nl2sql_proxy.statements.bare_questions import BareQuestions
from nl2sql_proxy.statements.recognise import Recogniser

DIALECT = database_at("postgresql://nobody@db.example/none").dialect(Settings())
texts = st.text("a1'\"\\,;:(){}[]-/*$ \né", max_size=12)


def values_in(arguments):
    text = f"SELECT * FROM nl2sql_ask('q', {arguments}) t"
    (statement,) = Recogniser(BareQuestions()).split(text, postgres_token_rules())
    return statement.refusal or statement.placeholders[0].values


def test_casts_and_brackets_are_dropped():
    given = "$1::int, CAST('1' AS numeric(6, 2)), (('a')), - 2.5, DATE '2031-01-31', null, TRUE"
    assert values_in(given) == (1, "1", "a", "-2.5", "2031-01-31", None, "true")
    assert values_in("ARRAY['a', $2]::text[], (1, 2)") == (("a", 2), ("1", "2"))


@pytest.mark.parametrize(
    "formula", ["1 + 1", "'a' || 'b'", "1::int + 1", "(1) * (2)", "now()", "(SELECT 1)", "", "x"]
)
def test_a_formula_is_refused(formula):
    assert values_in(formula).sqlstate == "0A000"


@given(st.lists(texts, min_size=1, max_size=3))
def test_a_text_comes_through_each_way_of_writing_it(items):
    assert values_in(", ".join(map(literal, items))) == tuple(items)
    escaped = (item.replace("\\", "\\\\").replace('"', '\\"') for item in items)
    array = "{" + ",".join(f'"{item}"' for item in escaped) + "}"
    assert as_list(array) == as_list(json.dumps(items)) == tuple(items)


@given(st.sampled_from(["text", "integer", "number", "date", "timestamptz", "boolean"]), texts)
def test_a_bound_value_is_one_constant_or_is_refused(kind, text):
    try:
        sql = bind("SELECT 1-:x, 2", [Parameter("x", kind)], {"x": text}, DIALECT)
    except Nl2sqlError:
        assert kind != "text"
        return
    ((first, _),) = (statement.stmt.targetList for statement in pglast.parse_sql(sql))
    constant = getattr(first.val.rexpr, "arg", first.val.rexpr)  # A date has its type before it.
    assert isinstance(constant, pglast.ast.A_Const)
    assert kind != "text" or constant.val.sval == text
