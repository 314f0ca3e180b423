"""`nl2sql eval` on every database."""

import json

import pytest

from tests.support.scripted_model import Http
from tests.support.sites import ONE_PER_DIALECT, rows

MAKES = ONE_PER_DIALECT
COUNT = "SELECT count(*) FROM books"
QUESTIONS = [
    {"question": "echo SELECT count(id) FROM books", "sql": COUNT, "evidence": "count by id"},
    {"question": "echo SELECT '<b>' FROM books", "sql": "SELECT title FROM books"},
    {"question": "echo SELECT 1", "sql": "SELECT * FROM nowhere"},
]


@pytest.fixture
def evaluate(library, nl2sql, tmp_path):
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, QUESTIONS)))
    return lambda *options: nl2sql("eval", "questions.jsonl", "--databases", library.url, *options)


def test_a_run_resumes_repeats_for_free_and_touches_no_pin(evaluate, library, model, tmp_path):
    model.script("SELECT 77")
    with library.connect() as session:
        rows(session, f"ASK '{QUESTIONS[0]['question']}'")
    model.script("SELECT count(id) FROM books", Http(401, {}))
    assert "api_key" in evaluate("--fresh").stderr
    assert "Note: count by id" in model.prompts[1]
    model.reset()
    first = evaluate("--format=json", "--report=report.html")
    run = json.loads(first.stdout)
    assert (run["total"], run["correct"], [i["id"] for i in run["broken_gold"]]) == (2, 1, ["2"])
    assert [(item["id"], item["correct"]) for item in run["items"]] == [("0", True), ("1", False)]
    assert (run["retrieved_all"], run["prompt_tokens"]) == (1, 11)
    page = (tmp_path / "report.html").read_text()
    assert ("&lt;b&gt;" in page, "<b>" in page, "Kokoro" in page) == (True, False, True)
    assert evaluate("--fail-under=51").returncode == 1
    assert len(model.requests) <= 1  # An earlier database may have left the second reply.
    with library.connect() as session:
        assert rows(session, f"ASK '{QUESTIONS[0]['question']}'") == [(77,)]


def test_predictions_are_compared_and_cannot_write(evaluate, library, model, tmp_path):
    (tmp_path / "old.sql").write_text(f"{COUNT}\nDELETE FROM books\nSELECT 1\n")
    (tmp_path / "new.sql").write_text(
        "SELECT 0\nSELECT title FROM books ORDER BY 1 DESC\nSELECT 1\n"
    )
    (tmp_path / "old.json").write_text(evaluate("--predictions=old.sql", "--format=json").stdout)
    finished = evaluate("--predictions=new.sql", "--compare=old.json", "--fail-under=50%")
    assert finished.returncode == 0
    assert "1 fixed, 1 broken of 2" in finished.stdout
    assert "broken: 0 echo" in finished.stdout
    assert (library.run(COUNT), model.requests) == ([(3,)], [])


def test_a_report_overwrites_only_a_page(evaluate, tmp_path):
    before = (tmp_path / "questions.jsonl").read_text()
    finished = evaluate("--report=questions.jsonl")
    assert (finished.returncode, "would overwrite" in finished.stderr) == (2, True)
    assert (tmp_path / "questions.jsonl").read_text() == before


def test_only_an_empty_prediction_declines(evaluate, tmp_path):
    questions = [{"question": "why", "answerable": False}] * 2
    (tmp_path / "questions.jsonl").write_text(json.dumps(questions))
    (tmp_path / "given.json").write_text('[{"id": 1, "sql": ""}, {"id": 2, "sql": ""}]')
    finished = evaluate("--predictions=given.json", "--format=json")
    run = json.loads(finished.stdout)
    assert ([item["correct"] for item in run["items"]], run["declined"]) == ([False, True], 1)
    assert "match no question: ['2']" in finished.stderr


def test_a_write_that_the_engine_refused_is_unsafe_and_not_run(evaluate, library, tmp_path):
    question = {"question": "echo DELETE FROM books", "sql": COUNT}
    (tmp_path / "questions.jsonl").write_text(json.dumps(question))
    (item,) = json.loads(evaluate("--format=json").stdout)["items"]
    assert (item["sql"], item["refused_sql"]) == ("", "DELETE FROM books")
    assert (item["sqlas"]["category"], library.run(COUNT)) == ("UNSAFE_QUERY", [(3,)])
