"""Each strategy, the repairs and the reasons to decline, on every database."""

import re

import pytest

from tests.support.sites import ONE_PER_DIALECT, ask, fails_with, rows

MAKES = ONE_PER_DIALECT
COUNT = "SELECT count(*) FROM books"
JAPANESE = "SELECT id FROM authors WHERE country = 'Japan'"
ANSWER = f"{COUNT} WHERE author_id IN ({JAPANESE})"


@pytest.fixture
def session(library):
    with library.connect("alice") as connection:
        yield connection


def explain(session, question, strategy):
    rows(session, f"SET nl2sql.strategy = '{strategy}'")
    return dict(rows(session, f"EXPLAIN ASK '{question}'"))


def test_rewrite_audits_its_restatement_and_reads_its_sql_back(session, model):
    model.script(
        *("Select: count\nFrom: books", "Edit: add the country", "Select: count\nWhere: Japan"),
        *(COUNT, "It counts all books.\nEdit: keep Japan only", ANSWER, "OK"),
    )
    facts = explain(session, "japanese books, restated", "rewrite")
    assert rows(session, facts["sql"]) == [(1,)]
    assert "Where: Japan" in model.prompts[3]
    assert "it gives 1 row" in model.prompts[4]
    assert "keep Japan only" in model.prompts[5]
    assert "refined it: Select: count Where: Japan" in facts["steps"]


def test_tree_rebuilds_only_the_part_that_fails(session, model):
    model.script(
        *("1. find the authors\n2. count their prizes", "Simple", JAPANESE),
        *("Simple", "SELECT prize FROM prizes", "SELECT won FROM prizes"),
        *("1. count their books", "Simple", ANSWER, ANSWER),
    )
    facts = explain(session, "japanese books, in parts", "tree")
    assert rows(session, facts["sql"]) == [(1,)]
    assert len(model.prompts) == 10
    assert 'no table "prizes"' in model.prompts[6]
    assert f"-- find the authors (it gives 2 rows)\n{JAPANESE}" in model.prompts[-1]
    assert 'pruned "count their prizes"' in facts["steps"]


def test_the_agent_sees_only_visible_tables_and_no_rows(session, model, library):
    def act(tool, text):
        return f"Thought: next\nAction: {tool}\nInput: {text}\nObservation: made up"

    model.script(
        *("look, then count", act("list", "notes"), act("describe", "notes, books")),
        *(act("execute", "SELECT email FROM authors"), act("execute", "SELECT email FROM authors")),
        act("answer", f"```sql\n{ANSWER}\n```"),
    )
    facts = explain(session, "japanese books, by tools", "agent")
    assert rows(session, facts["sql"]) == [(1,)]
    transcript = model.prompts[-1]
    assert re.search("(?s)Plan: look.*TABLE books.*Not run.*TABLE authors.*4 rows", transcript)
    assert not re.search("made up|assis@", transcript)
    assert ("TABLE notes" in transcript) == (library.site.make == "sqlite")  # It has no grants.


@pytest.mark.parametrize(
    ("tool", "text"), [("describe", "tomes"), ("execute", "SELECT 1 FROM tomes")]
)
def test_an_agent_that_makes_up_a_table_is_shown_the_real_ones(session, model, tool, text):
    model.script("look", f"Action: {tool}\nInput: {text}", f"Action: answer\nInput: {ANSWER}")
    explain(session, f"japanese books, after {tool}", "agent")
    assert ["TABLE books" in prompt for prompt in model.prompts] == [False, False, True]


@pytest.mark.parametrize("strategy", ["auto", "direct", "rewrite", "tree", "agent"])
def test_no_strategy_gets_past_the_guard(session, library, strategy):
    rows(session, f"SET nl2sql.strategy TO {strategy}")
    assert ask(session, f"SELECT '{strategy}' FROM books WHERE id = 1") == [(strategy,)]
    with fails_with("25006"):
        ask(session, "DELETE FROM books")
    assert library.run(COUNT) == [(3,)]


def test_an_unknown_strategy_is_refused(session):
    with fails_with("22023", "names no strategy"):
        explain(session, "echo SELECT 'unknown'", "guess")
    assert "strategy auto" in explain(session, "echo SELECT 'unknown'", "")["steps"]


def test_sql_is_repaired_with_no_second_call(session, model):
    model.script("SELECT titel FROM book WHERE country = 'Japan' AND author_id / price > 0")
    assert rows(session, "ASK 'which titles are from japan?'") == [("Kokoro",)]
    assert len(model.prompts) == 1


def test_what_is_missing_is_named(session, model):
    model.script("-- Missing: sales figures")
    with fails_with("NL001", "missing: sales figures"):
        rows(session, "ASK 'which book sold best'")
    model.script("SELECT avg(page_count) FROM books")
    with fails_with("NL001", "the model wrote no usable SQL.*page_count"):
        rows(session, "ASK 'how many pages has a book'")


def test_reading_and_confidence_stay_with_the_pin(session, model):
    model.script("-- Reading: dearest\nSELECT title FROM books ORDER BY price DESC LIMIT 1")
    first, again = (explain(session, "the finest book", "auto") for _ in range(2))
    assert (first["reading"], first["confidence"]) == ("dearest", "0.80")
    assert first["meaning"].startswith("Shows title from books; sorted by price, highest first")
    assert (again["reading"], again["confidence"], len(model.prompts)) == ("dearest", "0.80", 1)


def test_a_relative_date_stays_relative(session, model):
    def frozen(request):
        today = re.search(r"Today is (\S+), \S", request["messages"][-1]["content"])[1]
        return f"{COUNT} WHERE published < '{today[:8]}01'"

    model.script(frozen, f"{COUNT} WHERE published < CURRENT_DATE")
    assert "CURRENT_DATE" in explain(session, "books before this month", "auto")["sql"]
    assert "-01" in model.prompts[1]
