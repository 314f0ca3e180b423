import json
from contextlib import ExitStack, closing

import pytest

from tests.support.sites import ONE_PER_DIALECT, fails_with, quoted, rows

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")

QUESTION = "how many books are there"


@pytest.fixture
def logins(library):
    with ExitStack() as stack:
        names = ("admin", "alice", "bob")
        yield [stack.enter_context(closing(library.connect(name))) for name in names]


def ask(connection, question):
    return rows(connection, f"ASK {quoted(question)}")[0][0]


def explained(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK {quoted(question)}"))


def teach(connection, question, sql):
    rows(connection, "SELECT nl2sql_teach(%s, %s)", [question, sql])


def pins(nl2sql, *flags):
    return list(map(json.loads, nl2sql("pins", *flags, "--format=json").stdout.splitlines()))


def publish(nl2sql, connection, question, sql, role, *flags):
    teach(connection, question, sql)
    return nl2sql("pins", "publish", pins(nl2sql)[-1]["id"], "--role", role, *flags)


def test_one_correction_reaches_the_paraphrases_and_follow_ups_of_every_login(
    logins, model, nl2sql
):
    admin, *others = logins

    def reply(request):
        before = request["messages"][-1]["content"].partition("The query so far is: ")[2]
        return f"{before.partition(';')[0]} * 2" if before else "SELECT 1"

    def answers(connection):
        wordings = [QUESTION, "count the books", "HOW MANY BOOKS ARE THERE?"]
        return [ask(connection, each) for each in [*wordings, "THEN twice"]]

    model.script(reply)
    assert list(map(answers, others)) == [[1, 1, 1, 2]] * 2
    publish(nl2sql, admin, QUESTION, "SELECT 5", "alice")
    assert list(map(answers, others)) == [[5, 5, 5, 10], [1, 1, 1, 2]]
    publish(nl2sql, admin, QUESTION, "SELECT 7", "public")
    assert list(map(answers, others)) == [[5, 5, 5, 10], [7, 7, 7, 14]]
    for pin in pins(nl2sql):
        if pin["published_to"]:
            nl2sql("pins", "forget", pin["id"])
    assert list(map(answers, others)) == [[1, 1, 1, 2]] * 2
    calls = len(model.requests)
    assert answers(others[0]) == [1, 1, 1, 2] and len(model.requests) == calls


def test_a_follow_up_in_full_and_a_flagged_paraphrase_get_new_sql(logins, model):
    admin = logins[0]
    model.script("SELECT 111", "SELECT 2", "SELECT 3")
    assert [ask(admin, each) for each in (QUESTION, "count the books")] == [111, 111]
    assert ask(admin, f"{QUESTION}; then twice") == 2
    rows(admin, "SELECT nl2sql_flag(%s, 'too many')", [QUESTION])
    assert ask(admin, "count the books") == 3 and "too many" in model.prompts[-1]
    teach(admin, QUESTION, "SELECT 5")
    assert ask(admin, f"{QUESTION}; then twice") == 3 and "far is: SELECT 5" in model.prompts[-1]


def test_letter_case_counts_within_a_value(logins, model):
    teach(admin := logins[0], "books by Assis", "SELECT 5 FROM authors WHERE pen_name = 'Assis'")
    model.script("SELECT 1")
    assert [ask(admin, each) for each in ("BOOKS BY Assis", "books by ASSIS")] == [5, 1]


def test_publishing_says_whom_it_reaches_and_flags_similar_pins(logins, library, model, nl2sql):
    admin, alice, _ = logins
    model.script("SELECT 1")
    for question in ("value of all books in stock", "value of books in stock in 2020"):
        ask(alice, question)
    settings = {"sqlite_users": "alice=x"}
    teach(admin, "stock value of books", "SELECT sum(price) FROM books")
    publishing = "pins", "publish", pins(nl2sql)[-1]["id"], "--url", library.url, "--role"
    told = nl2sql(*publishing, "alice", **settings).stderr
    assert "members of alice: alice" in told and "flagged" in told and "warning" not in told
    assert [pin["question"] for pin in pins(nl2sql, "--flagged")] == ["value of all books in stock"]
    assert "a similar question" in explained(alice, "value of all books in stock")["warning"]
    assert "for members of alice" in nl2sql(*publishing, "public").stderr
    library.run("ALTER TABLE books RENAME COLUMN price TO cost")
    told = nl2sql(*publishing, "Alicia", **settings).stderr
    assert "no login is or has the role Alicia" in told and "its SQL does not run" in told


def test_a_flag_reaches_the_admins_and_the_next_attempt(logins, model, nl2sql):
    admin, alice, bob = logins
    model.script("SELECT 111", "SELECT 222", "SELECT 3")
    ask(alice, QUESTION)
    rows(alice, "SELECT nl2sql_flag(%s, %s)", [QUESTION, 'it counts\n"sold" ones'])
    assert ask(alice, QUESTION) == 222
    assert '"it counts \\"sold\\" ones"' in model.prompts[1] and "SELECT 111" in model.prompts[1]
    rows(alice, "SELECT nl2sql_forget(%s)", [QUESTION])
    assert ask(alice, QUESTION) == 3 and "SELECT 222" in model.prompts[2]
    publish(nl2sql, admin, "books in stock", "SELECT 444", "public")
    assert ask(alice, "list the books in stock") == 444
    rows(alice, "SELECT nl2sql_flag('list the books in stock', 'a secret reason')")
    flags = [pin["flag"] for pin in pins(nl2sql, "--flagged")]
    assert flags == [
        'reported by alice: it counts "sold" ones',
        "reported by alice: a secret reason",
    ]
    told = explained(bob, "books in stock")
    assert "reported this answer" in told["warning"] and "secret" not in str(told)
    ask(bob, "books in stock today")
    assert "444" not in model.prompts[-1]
    with fails_with("22023", "no answer is stored"):
        rows(bob, "SELECT nl2sql_flag('never asked', 'wrong')")


@pytest.mark.makes("sqlite")
def test_a_pin_of_another_model_says_so_and_can_be_forgotten(site, library, logins, model, nl2sql):
    model.script("SELECT count(*) FROM books", "SELECT count(*) FROM authors")
    for question in (QUESTION, "how many authors"):
        assert "model" not in explained(logins[0], question)
    teach(logins[0], "all titles", "SELECT title FROM books")
    with (
        site.start_proxy(model_name="strong") as proxy,
        closing(library.connect(proxy=proxy)) as new,
    ):
        assert explained(new, QUESTION)["model"].startswith("scripted.")
        assert (
            "would forget 2 pins"
            in nl2sql("pins", "forget", "--model=scripted", "--dry-run").stdout
        )
        assert "forgot 1 pin;" in nl2sql("pins", "forget", "--table=books").stdout
        assert "forgot 0 pins" in nl2sql("pins", "forget", "--model=x", "--match=authors").stdout
        assert "model" not in explained(new, QUESTION) and "rejected" not in model.prompts[-1]
    assert nl2sql("pins", "forget").returncode == 2


def test_indexing_flags_what_a_change_of_the_schema_breaks(logins, library, nl2sql):
    library.run("ALTER TABLE authors ADD price int")
    teach(logins[0], "prices", "SELECT price FROM books")
    teach(logins[0], "fees", "SELECT a.price FROM authors a JOIN books b ON b.author_id = a.id")
    nl2sql("index", library.url)
    library.run("ALTER TABLE books RENAME COLUMN price TO cost")
    nl2sql("index", library.url)
    (flagged,) = pins(nl2sql, "--flagged")
    assert flagged["question"] == "prices" and flagged["flag"].endswith(".books.price")
    library.run("ALTER TABLE books RENAME COLUMN cost TO price")
    nl2sql("index", library.url)
    assert pins(nl2sql, "--flagged") == []


@pytest.mark.makes("postgresql", "mysql")
def test_anyone_can_find_out_what_to_ask(site, library, logins, model, nl2sql, tmp_path):
    (tmp_path / "k.toml").write_text(
        """version = 2
        table = [{ name = "authors", description = "Who writes" }]
        metric = [{ name = "worth", description = "Of stock", sql = "SELECT sum(id) FROM books" }]
        example = [
            { question = "books over {price}", sql = "SELECT id FROM books WHERE price > :price" },
            { question = "titles of books", sql = "SELECT title FROM books" },
            { question = "secret books of bob", sql = "SELECT 1", roles = ["bob"] },
            { question = "secret mail of books", sql = "SELECT email FROM authors" },
        ]"""
    )
    assert nl2sql("knowledge", "import", library.url, "k.toml").returncode == 0
    (file := tmp_path / "nl2sql.toml").write_text(
        '[[policy]]\nusers = ["alice"]\nhide = ["authors.email"]\n[answer]\nverified_only = ["bob"]'
    )
    with (
        site.start_proxy("--config", file) as proxy,
        closing(library.connect("alice", proxy)) as alice,
        closing(library.connect("bob", proxy)) as bob,
    ):
        listed = rows(alice, "SELECT * FROM nl2sql_examples()")
        assert sorted(listed) == [
            ("metric", "worth", "Of stock"),
            ("question", "titles of books", ""),
            ("template", "books over {price}", "price: number"),
        ]
        assert rows(alice, "what can I ask?") == listed
        assert rows(alice, "SELECT kind FROM nl2sql_examples('stock') e") == [("metric",)]
        assert rows(alice, "SELECT * FROM nl2sql_examples('zebras')") == []
        assert rows(alice, "SELECT * FROM nl2sql_tables('who writes')")[0] == (
            "authors",
            "Who writes",
        )
        assert ask(bob, "books over 10") == 2
        with fails_with("42501", 'nearest verified questions are: "titles of books"'):
            ask(bob, "titles of red books")
        model.script("-- Missing: colours")
        with fails_with("NL001", "titles of books") as refusal:
            ask(alice, "secret titles of red books")
        assert "secret" not in str(refusal.value)


def test_the_notice_offers_the_other_readings(logins, model):
    model.script("-- Reading: by price\n-- Others: by age; by sales\nSELECT 1")
    for _ in ("new", "pinned"):
        told = explained(logins[0], "our biggest book")
        assert (told["reading"], told["other readings"]) == ("by price", "by age; by sales")
