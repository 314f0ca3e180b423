"""When `auto` spends more, and when it stops."""

import math
from contextlib import suppress
from itertools import takewhile

import psycopg
import pytest

from tests.support.asking import notices_of
from tests.support.scripted_model import ScriptedModel, completion
from tests.support.servers import eventually
from tests.support.sites import fails_with, rows

COUNT = "SELECT count(*) FROM books"
COMPLEX = "for each country, the share of authors who never wrote the most books"


def likely(sql, chance):
    reply = completion(sql)
    reply.body["choices"][0]["logprobs"] = {
        "content": [{"token": sql, "logprob": math.log(chance)}]
    }
    return reply


def explain(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK '{question}'"))


@pytest.fixture(scope="module")
def small_proxy(start_proxy):
    with start_proxy(model_small="true", answer_min_confidence=0.05) as proxy:
        yield proxy


@pytest.fixture
def small(small_proxy, database, model):
    with small_proxy.connect(database) as connection:
        yield connection


def test_a_strong_model_is_not_asked_again_without_new_evidence(connection, model):
    model.script(COUNT)
    explain(connection, COMPLEX)
    assert len(model.prompts) == 1


def test_looks_are_limited(connection, model):
    model.script(*["-- Look: table books"] * 4, COUNT)
    assert rows(connection, "ASK 'count the books'") == [(3,)]
    assert ["no looks left" in prompt for prompt in model.prompts] == [False] * 3 + [True] * 2


def test_what_the_model_misses_is_searched_for_once(start_proxy, postgres, database, model):
    fillers = (f"CREATE TABLE book_part_{n} (id int, amount int);" for n in range(40))
    postgres.run(database, f"{''.join(fillers)} CREATE TABLE zebras AS SELECT 1 AS stripes")
    model.script("-- Missing: zebras", "SELECT count(*) FROM zebras")
    with start_proxy(answer_schema_tokens=400) as proxy, proxy.connect(database) as connection:
        assert rows(connection, "ASK 'amount of each book part'") == [(1,)]
    assert ["stripes" in prompt for prompt in model.prompts] == [False, True]


def test_an_empty_result_is_questioned_but_not_filled_by_dropping_a_condition(connection, model):
    model.script(f"{COUNT} WHERE binding = 'hardcover' AND price < 1", COUNT)
    assert rows(connection, "ASK 'hardcovers under 1 euro'") == [(0,)]
    assert "no row of books has price < 1" in model.prompts[1]


def test_a_failure_at_run_time_is_fed_back_without_its_value(connection, model):
    model.script("SELECT email::int FROM authors", "SELECT 5")
    assert rows(connection, "ASK 'mail as a number'") == [(5,)]
    assert "does not suit a cast" in model.prompts[1]
    assert "assis@" not in "".join(model.prompts)


def test_rows_that_the_scope_does_not_settle_are_not_tried(proxy, postgres, database, model):
    postgres.run(
        database,
        """ALTER TABLE books ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON books USING (title = current_setting('app.unlisted', true))""",
    )
    model.script(f"{COUNT} WHERE price > 1")
    with proxy.connect(database, "alice") as connection:
        assert rows(connection, "ASK 'books over 1'") == [(0,)]
    assert len(model.prompts) == 1


def test_the_client_is_told_the_reading_of_a_vague_question(connection, model):
    notices = []
    connection.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    model.script("SELECT title FROM books ORDER BY price DESC LIMIT 1")
    rows(connection, "ASK 'the best book'")
    assert notices[1].startswith(
        "The question was read as: Shows title from books; sorted by price"
    )


def test_a_small_model_that_is_sure_is_asked_once(small, model):
    model.script(likely(COUNT, 0.9))
    assert rows(small, "ASK 'count the books'") == [(3,)]
    (request,) = model.requests
    assert (request["logprobs"], "SELECT" in request["grammar"]) == (True, True)


def test_a_small_model_in_doubt_is_outvoted(small, model):
    model.script(likely("SELECT 7", 1e-4), likely(COUNT, 0.5), likely("SELECT 3", 0.5))
    assert rows(small, "ASK 'count the books'") == [(3,)]
    assert [request.get("seed") for request in model.requests][:3] == [None, 1, 2]


def test_an_empty_result_is_not_outvoted_by_another_question(small, model):
    nothing = likely("SELECT id FROM books WHERE title = 'Ulysses'", 0.5)
    model.script(nothing, likely("SELECT id FROM books WHERE title <> 'Kokoro'", 0.5))
    assert rows(small, "ASK 'is Ulysses there'") == []


@pytest.mark.parametrize("strategy", ["auto", "tree"])
def test_sql_that_failed_its_trial_is_not_pinned(small, model, strategy):
    small.execute(f"SET nl2sql.strategy = '{strategy}'")
    model.script(likely("SELECT (SELECT id FROM books)", 0.9))
    with fails_with("21000"):
        rows(small, "ASK 'count the books'")
    model.script(likely(COUNT, 0.9))
    assert rows(small, "ASK 'count the books'") == [(3,)]


def test_a_label_that_no_table_speaks_of_is_pointed_out(small, model):
    model.script(likely("SELECT count(*) AS loans FROM books", 0.9))
    assert explain(small, "count the loans")["reading"].startswith("Shows the number of rows")


def test_too_little_confidence_declines_and_pins_nothing(small, model):
    model.script(*(likely(f"SELECT {number}", 1e-5) for number in range(1, 9)))
    with fails_with("NL001", "too doubtful"):
        rows(small, "ASK 'count the books'")
    model.script(likely(COUNT, 0.9))
    assert rows(small, "ASK 'count the books'") == [(3,)]


def test_budgets_cut_the_extras_first(start_proxy, database, model):
    settings = {"answer_calls": 4, "answer_timeout": 5, "answer_strategy": "tree"}
    with start_proxy(**settings) as proxy, proxy.connect(database) as connection:

        def has_warmed_up():
            with suppress(psycopg.errors.QueryCanceled):
                return explain(connection, "warm up")

        model.script(COUNT)
        eventually(has_warmed_up, 60)  # On a busy machine, the start alone uses up the time.
        model.reset()
        model.script("1. a\n2. b", "1. c\n2. d", COUNT)
        assert "used up [answer] calls" in explain(connection, "split for ever")["steps"]
        assert len(model.prompts) == 3
        connection.execute("SET nl2sql.strategy = agent")
        model.script("Action: list\nInput: books")
        with fails_with("54000", "calls"):
            explain(connection, "list for ever")
        connection.execute("SET nl2sql.strategy = auto")
        model.script(f"{COUNT} WHERE price < 1", held := model.hold())
        assert "used up [answer] timeout" in explain(connection, COMPLEX)["steps"]
        assert held.hung_up.wait(30)


def test_a_rewriter_of_its_own_restates_complex_questions(start_proxy, database, model):
    with (
        ScriptedModel() as rewriter,
        start_proxy(rewriter_url=rewriter.url, answer_samples=3) as proxy,
        proxy.connect(database) as connection,
    ):
        rewriter.script("Select: from the rewriter")
        model.script("OK", "SELECT 7", COUNT, "SELECT 3", "OK")
        assert rows(connection, f"ASK '{COMPLEX}'") == [(3,)]
        assert len(rewriter.prompts) == 1
        assert "from the rewriter" in model.prompts[1]


@pytest.mark.parametrize(("role", "strategy"), [("rewriter", "rewrite"), ("planner", "tree")])
def test_an_aide_cannot_tell_of_a_hidden_table(nl2sql, postgres, database, model, role, strategy):
    postgres.run(database, "GRANT SELECT ON books TO alice")
    with ScriptedModel() as auxiliary_model:
        auxiliary_model.script("1. take the notes\n2. count them")
        model.script(COUNT)
        settings = {f"{role}_url": auxiliary_model.url, "answer_strategy": strategy}
        for user, may_see in (("admin", True), ("alice", False)):
            model.requests.clear()
            nl2sql("ask", postgres.url(database, user), "how many?", **settings)
            assert any("take the notes" in prompt for prompt in model.prompts) is may_see
        assert len(auxiliary_model.prompts) == 2


def test_an_unsure_answer_warns_at_every_use_until_it_is_verified(small, model):
    notices = notices_of(small)
    model.script(likely(COUNT, 0.9))
    rows(small, "ASK 'count the books'")
    assert not any("unsure" in notice for notice in notices)
    model.script(likely(COUNT, 0.01))
    for _ in range(2):
        rows(small, "ASK 'stock on the shelves'")
    rows(small, "SELECT nl2sql_teach('stock on the shelves')")
    rows(small, "ASK 'stock on the shelves'")
    assert sum("the model is unsure" in notice for notice in notices) == 2


def test_a_follow_up_is_no_surer_than_what_it_follows(small, model):
    notices = notices_of(small)
    model.script(likely(COUNT, 0.01))
    rows(small, "ASK 'stock on the shelves'")
    notices.clear()
    model.script(likely(f"{COUNT} WHERE id > 0", 0.99))
    rows(small, "THEN 'only id above 0'")
    assert any("the model is unsure" in notice for notice in notices)


def test_the_layout_of_a_reply_does_not_lower_its_confidence(small, model):
    laid_out = likely(f"```sql\n{COUNT};\n```", 0.9)
    tokens = laid_out.body["choices"][0]["logprobs"]["content"]
    tokens += [{"token": text, "logprob": -5} for text in ("```", "sql", "\n   ", ";\n")]
    model.script(laid_out, likely(COUNT, 0.9))
    assert explain(small, "books")["confidence"] == explain(small, "book")["confidence"]


def test_a_slip_with_its_own_alias_is_not_called_missing_data(small, model):
    slip = "SELECT sum(price) AS net_rev FROM books HAVING net_rev > 0"
    model.script(slip.replace("HAVING net_rev", "WHERE b.net_rev"), "SELECT sum(price) FROM books")
    assert rows(small, "ASK 'net rev of the books'")
    model.script("SELECT sum(net_rev) FROM books")
    with pytest.raises(psycopg.Error, match="the model wrote no usable SQL") as caught:
        rows(small, "ASK 'all net rev'")
    assert "missing" not in str(caught.value)


def test_a_small_models_prompts_begin_alike_where_the_schema_is_too_large(
    small, postgres, database, model
):
    topics = [f"{a}_{b}" for a in ("red", "green", "blue") for b in ("hat", "kite", "oar", "pipe")]
    columns = ", ".join(f"measure_number_{n} int" for n in range(22))
    postgres.run(
        database,
        "".join(f"CREATE TABLE {t} (book_id int REFERENCES books, {columns});" for t in topics),
    )
    model.script("SELECT 1")
    for topic in ("red_oar", "red_pipe"):
        explain(small, f"count {topic}")
        assert f"CREATE TABLE {topic} " in model.prompts[-1]
    first, second = (prompt.split("\n\n") for prompt in model.prompts)
    shared = str(list(takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False))))
    assert shared.count("CREATE TABLE") >= 2 * 6 and "red_pipe" not in shared
