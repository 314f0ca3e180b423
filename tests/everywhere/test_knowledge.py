import json
import tomllib
from contextlib import closing

import pytest

from tests.support.sites import ONE_PER_DIALECT, rows

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")

KNOWLEDGE = """version = 1
# Reviewed by the shop.
[[table]]
name = "authors"
description = "Only those who have a contract"
synonyms = ["scribes"]

[[column]]
name = "authors.email"
description = "secret address"

[[metric]]
name = "stock value"
synonyms = "worth"
sql = "SELECT sum(price * 2) FROM books WHERE binding = 'paperback'"

[[metric]]
name = "reach"
sql = "SELECT count(email) AS secret FROM authors"

[[join]]
from = "notes.n"
to = "books.id"

[[example]]
question = "titles of cheap books"
sql = "SELECT title FROM books WHERE price < 9"
"""
FOLLOWING = "SELECT sum(2 * b.price) FROM books b WHERE b.id > 0 AND 'paperback' = b.binding"


@pytest.fixture
def knowledge(nl2sql, library, tmp_path):
    def run(action, text=None):
        if text is None:
            return nl2sql("knowledge", action, library.url)
        (tmp_path / "k.toml").write_text(text)
        return nl2sql("knowledge", action, library.url, "k.toml")

    return run


@pytest.fixture
def session(library, knowledge):
    imported = knowledge("import", KNOWLEDGE)
    assert imported.returncode == 0, imported.stderr
    with closing(library.connect()) as connection:
        yield connection


def explained(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK '{question}'"))


def test_an_answer_names_the_definitions_that_it_used(session, model):
    model.script("SELECT sum(price) FROM books", FOLLOWING, "SELECT sum(price) FROM books")
    told = explained(session, "what is our stock worth?")
    assert (told["definitions"], "warning" in told) == ("metric stock value", False)
    for part in ("sum(price * 2) FROM books", "also called scribes; Only those", "(n) REFERENCES"):
        assert part in model.prompts[0]
    assert model.prompts[0].index("count(email)") < model.prompts[0].index("sum(price * 2)")
    told = explained(session, "stock values today")
    assert "does not follow the metric stock value" in told["warning"]
    assert "definitions" not in told
    model.reset()
    assert rows(session, "ASK titles of cheap books") == [("Kokoro",)]
    assert model.requests == []


def test_descriptions_are_definitions_and_a_roles_example_goes_first(session, knowledge, model):
    model.script("SELECT count(*) FROM authors")
    assert explained(session, "how many write for us")["definitions"] == "table authors"
    example = '[[example]]\nquestion = "our worth"\nsql = "SELECT {}"\n'
    examples = example.format(1) + 'roles = ["admin"]\n' + example.format(2)
    imported = knowledge("import", KNOWLEDGE.replace("a contract", "an agent") + examples)
    assert '"our worth" does not follow the metric stock value' in imported.stderr
    assert "has changed" in explained(session, "how many write for us")["warning"]
    assert rows(session, "ASK our worth") == [(1,)]


def test_an_import_keeps_a_correction_and_says_what_goes(session, knowledge, nl2sql):
    rows(session, "SELECT nl2sql_teach('titles of cheap books', 'SELECT 42')")
    pin = explained(session, "titles of cheap books")["pin"]
    nl2sql("pins", "publish", pin, "--role", "public")
    assert "kept a correction" in knowledge("import", KNOWLEDGE).stdout
    assert "replaced pin" in knowledge("import", KNOWLEDGE.replace("< 9", "< 8")).stdout
    assert "removed the metric reach\n" in (told := knowledge("import", "version = 1").stdout)
    assert "retired pin" in told


def test_only_entries_on_what_is_visible_reach_a_prompt(session, site, library, model, tmp_path):
    model.script("SELECT 1")
    (file := tmp_path / "nl2sql.toml").write_text(
        '[[policy]]\nusers = ["alice"]\ntables = ["authors"]\nhide = ["authors.email"]'
    )
    question = "reach and worth of the titles of cheap books"
    explained(session, question)
    withheld = ("secret", "price", "stock value", "Verified")
    assert all(word in model.prompts[0] for word in withheld)
    model.requests.clear()
    with (
        site.start_proxy("--config", file) as proxy,
        closing(library.connect("alice", proxy)) as alice,
    ):
        told = f"{explained(alice, question)} {model.prompts}"
    assert "scribes" in told
    assert not any(word in told for word in withheld)


def test_a_changed_definition_flags_the_pins_that_used_it(session, knowledge, nl2sql, model):
    model.script(FOLLOWING, "SELECT count(*) FROM books")
    pin, _ = (explained(session, question)["pin"] for question in ("our worth", "our books"))
    assert "flagged" not in knowledge("import", KNOWLEDGE).stdout
    assert "flagged: 1" in knowledge("import", KNOWLEDGE.replace("* 2", "* 3")).stdout
    (flagged,) = nl2sql("pins", "--flagged", "--format=json").stdout.splitlines()
    assert json.loads(flagged)["flag"] == "changed since: metric stock value"
    told = explained(session, "our worth")
    assert (told["pin"], "has changed since" in told["warning"]) == (pin, True)
    nl2sql("pins", "restore", pin)
    assert "warning" not in explained(session, "our worth")
    assert len(model.requests) == 2


def test_errors_name_each_entry_and_nothing_is_imported(session, knowledge):
    broken = KNOWLEDGE
    for mistake in [("authors.email", "authors.emial"), ("price * 2", "cost"), ("question", "ask")]:
        broken = broken.replace(*mistake)
    broken += '[[example]]\nquestion = "tidy"\nsql = "DELETE FROM books"\n'
    broken += '[[metric]]\nname = "Reaches"\nsql = "SELECT 1"\n'
    refused = knowledge("import", broken)
    assert refused.returncode == 1
    for words in (
        '[[column]] 1 "authors.emial": there is no column',
        "Did you mean authors.email?",
        '[[metric]] 1 "stock value": ',
        "[[example]] 1: it cannot have ask",
        '[[example]] 2 "tidy": the SQL for this question is not a plain read',
        '[[metric]] 3 "Reaches": [[metric]] 2 "reach" stands for the same',
    ):
        assert words in refused.stderr
    assert knowledge("export").stdout == KNOWLEDGE


def test_an_export_has_what_was_published_and_not_what_was_forgotten(session, knowledge, nl2sql):
    rows(session, "SELECT nl2sql_teach('private', 'SELECT 1')")
    rows(session, "SELECT nl2sql_teach('shared', 'SELECT 2')")
    nl2sql("pins", "publish", explained(session, "shared")["pin"], "--role", "bob")
    assert knowledge("export").stdout.startswith(KNOWLEDGE)
    nl2sql("pins", "forget", explained(session, "titles of cheap books")["pin"])
    exported = knowledge("export").stdout
    shared = {"question": "shared", "sql": "SELECT 2", "roles": ["bob"]}
    assert tomllib.loads(exported) == tomllib.loads(KNOWLEDGE) | {"example": [shared]}
    assert knowledge("import", exported).returncode == 0
    assert knowledge("export").stdout == exported


def test_a_draft_comes_from_comments_and_views(site, library, knowledge):
    library.run(
        """CREATE VIEW noted AS SELECT b.binding, sum(b.price * a.id) AS noted_value
        FROM authors a JOIN notes n ON n.n = a.id JOIN books b ON b.author_id = a.id
        WHERE b.price > 1 GROUP BY b.binding"""
    )
    drafted = knowledge("draft").stdout
    content = tomllib.loads(drafted)
    ((name, _, sql),) = [metric.values() for metric in content["metric"]]
    assert (name, "WHERE" in sql, "GROUP" in sql) == ("noted value", True, False)
    assert content["join"] == [{"from": ["notes.n"], "to": ["authors.id"]}]
    if site.make != "sqlite":
        assert content["column"] == [{"name": "books.price", "description": "in euros"}]
    assert knowledge("check", drafted).returncode == 0
