import pglast
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nl2sql_catalog.databases.postgres.quoting import literal
from nl2sql_catalog.errors import BadInput
from nl2sql_engine.databases.postgres.tokens import postgres_token_rules
from nl2sql_proxy.statements.bare_questions import BareQuestions
from nl2sql_proxy.statements.recognise import Recogniser

RECOGNISER = Recogniser(BareQuestions())


def questions_in(text, recogniser=RECOGNISER, token_rules=None, **options):
    statements = recogniser.recognise(text, token_rules or postgres_token_rules(**options)) or []
    assert not statements or recogniser.is_suspect(text.encode())
    return [
        placeholder.question for statement in statements for placeholder in statement.placeholders
    ]


@pytest.mark.parametrize(
    "text",
    [
        "how many orders shipped late?",
        "What's the total?",
        "list customers",
        "show me the customers",
        "explain why sales fell",
        "top 5 customers from Brazil",
        "is revenue growing",
        "where do customers live",
        "which orders have a total > 100 (roughly); and why",
    ],
)
def test_bare_questions(text):
    assert questions_in(f"/* from a tool */ {text};") == [text]
    assert questions_in(text, Recogniser(BareQuestions(enabled=False))) == []


@pytest.mark.parametrize(
    "text",
    [
        "show customers",
        "select customers from Brazil",
        "delete from customers",
        "analyze sales",
        "how tables",
        "list",
        "asking",
        "explain select 1",
        "declare c cursor for select 1",
        "total = 5",
        "is not null",
        "INSERT INTO nl2sql (a) VALUES (1)",
        "GRANT EXECUTE ON FUNCTION nl2sql_ask(text) TO alice",
        "SELECT my_nl2sql('x'), nl2sql2('y')",
    ],
)
def test_sql_is_left_alone(text):
    assert RECOGNISER.recognise(text, postgres_token_rules()) is None


@pytest.mark.parametrize(
    ("text", "questions"),
    [
        ("BEGIN;ASK 'a;b'; ASK $x$c$x$", ["a;b", "c"]),
        ("BEGIN;how many are there;COMMIT", ["how many are there"]),
        ("ASK 'what's new'", ["what's new"]),
        ('ASK "top sellers"', ["top sellers"]),
        ("ASK 'A' or 'B'", ["'A' or 'B'"]),
        ("explain\nask 'x' -- why", ["x"]),
        ("SELECT nl2sql(('x'::text)), \"nl2sql\"(CAST($2 AS varchar))", ["x", 2]),
        (r"SELECT nl2sql(E'it\'s \u00e9\n')", ["it's é\n"]),
    ],
)
def test_the_question_is_cut_out_exactly(text, questions):
    assert questions_in(text) == questions


def test_backslashes_follow_the_sessions_setting():
    text = r"SELECT '\'; ASK hidden'"
    assert questions_in(text) == ["hidden'"]
    assert questions_in(text, standard_strings=False) == []


def test_more_openers_can_be_set():
    assert questions_in("wieviele Kunden", Recogniser(BareQuestions(extra=["Wieviele"])))
    with pytest.raises(BadInput, match="cannot open a question"):
        BareQuestions(extra=["Select"])


TRICKY = st.lists(
    st.sampled_from([*"'\"$;\\\n ()e", "--", "/*", "*/", "$$", "ASK ", "nl2sql('x')", "how many "]),
    max_size=8,
).map("".join)


@given(TRICKY)
def test_any_text_survives_as_a_literal(text):
    assert questions_in(f"SELECT 1; SELECT * FROM nl2sql_ask({literal(text)})") == [text]


@settings(max_examples=1500)
@given(TRICKY, st.sampled_from(["'{}'", "E'{}'", '"{}"', "$q${}$q$", "1 /*{}*/", "1 --{}"]))
def test_what_the_server_reads_as_text_is_never_a_question(text, quoting):
    sql = "SELECT " + quoting.format(text)
    found = RECOGNISER.recognise(sql, postgres_token_rules())
    try:
        tree = pglast.parser.parse_sql_json(sql)
    except pglast.parser.ParseError:
        return
    assert (found is not None) == ('"funcname":[{"String":{"sval":"nl2sql"}}]' in tree)
