import json
import re
from contextlib import closing

import pytest

from tests.support.firm import FIRM, REPORTS, script
from tests.support.sites import ONE_PER_DIALECT, ask, rows

MAKES = ONE_PER_DIALECT
pytestmark = pytest.mark.usefixtures("empty_store")

RULES = """version = 2
instructions = ["Money is stored in cents.", "Never trust accounts.is_test alone."]

[[table]]
name = "accounts"
filter = "deleted_at IS NULL AND is_test = 0"

[[table]]
name = "rates"
deprecated = "use invoices.currency"

[[column]]
name = "invoices.state"
values = { 1 = "draft", 2 = "paid", 3 = "void" }

[[term]]
name = "whale"
description = "An account that has paid over 1,000 euros"

[[metric]]
name = "revenue"
sql = "SELECT sum(amount) / 100.0 FROM invoices WHERE state = 2"
date = "invoices.posted"

[[metric]]
name = "logos"
sql = "SELECT count(*) FROM accounts"

[[metric]]
name = "ARPA"
sql = "SELECT {revenue} / {logos}"
"""
COUNT = "SELECT count(*) FROM accounts"


@pytest.fixture
def knowledge(nl2sql, library, tmp_path):
    library.run(FIRM)
    library.grant("accounts", "invoices", "rates")

    def run(action, text, **settings):
        (tmp_path / "k.toml").write_text(text)
        return nl2sql("knowledge", action, library.url, "k.toml", **settings)

    return run


@pytest.fixture
def session(library, knowledge):
    imported = knowledge("import", RULES)
    assert imported.returncode == 0, imported.stderr
    with closing(library.connect()) as connection:
        yield connection


def explained(connection, question):
    return dict(rows(connection, f"EXPLAIN ASK '{question}'"))


def test_a_default_filter_is_added_unless_the_sql_tests_its_column(session):
    counts = {
        COUNT: 35,
        f"{COUNT} WHERE is_test = 1": 4,
        f"{COUNT} a WHERE a.deleted_at IS NOT NULL OR a.id = 40": 1,
        "SELECT count(a.id) FROM invoices i LEFT JOIN accounts a ON a.id = i.payer": 70,
        "SELECT count(i.id) FROM invoices i LEFT JOIN accounts a ON a.id = i.payer": 80,
        "SELECT count(*) FROM invoices WHERE payer IN (SELECT id FROM accounts)": 70,
        "WITH accounts AS (SELECT 1 AS n) SELECT count(*) FROM accounts": 1,
    }
    assert {sql: ask(session, sql)[0][0] for sql in counts} == counts
    for _ in ("new", "pinned"):
        told = explained(session, f"echo {COUNT} WHERE id > 3")
        assert "default filter of accounts (deleted_at IS NULL AND" in told["definitions"]
    assert rows(session, COUNT) == [(40,)]


def test_a_filter_may_begin_with_a_word_that_also_begins_statements(knowledge, library):
    rule = (
        """[[table]]\nname = "accounts"\nfilter = "replace(email, '@', '') = email OR id < 4"\n"""
    )
    assert knowledge("import", f"version = 2\n{rule}").returncode == 0
    with closing(library.connect()) as session:
        assert ask(session, COUNT) == [(3,)]


def test_a_filter_that_leaves_no_row_draws_a_warning(knowledge, library):
    library.run("CREATE TABLE drafts (state integer)")
    filters = {"accounts": "is_test = 0", "invoices": "state = 22", "drafts": "state = 22"}
    tables = (f'[[table]]\nname = "{name}"\nfilter = "{sql}"\n' for name, sql in filters.items())
    text = "version = 2\n" + "".join(tables)
    checked = knowledge("check", text)
    (warning,) = checked.stderr.splitlines()
    assert re.match(r"warning: the filter of \w+\.invoices leaves no row", warning)
    assert checked.returncode == 0
    assert not knowledge("check", text, index_values="false").stderr


def test_a_cte_in_other_letter_case_is_no_way_round_a_filter(session, site):
    name = {"postgresql": '"Accounts"', "mysql": "Accounts", "sqlite": "other"}[site.make]
    assert ask(session, f"WITH {name} AS (SELECT 1 AS n) {COUNT}") == [(35,)]


def test_rules_reach_the_prompt_and_are_named_with_their_source(session, model):
    model.script("SELECT count(*) FROM rates")
    told = explained(session, "ARPA of whales, by rates and invoices")
    for part in (
        "- Money is stored in cents.",
        "has paid over 1,000 euros",
        "1 = draft, 2 = paid",
        "deprecated (use invoices.currency)",
        "{revenue} / {logos}",
        "sum(amount) / 100.0",
        "invoices.posted",
    ):
        assert part in model.prompts[0]
    for part in ("term whale (", "metric revenue (", "instruction", "codes: 1 = draft"):
        assert part in told["knowledge"]
    assert "reads rates, which is deprecated" in told["warning"]
    assert "does not follow the metric ARPA" in told["warning"]


def test_a_filter_through_a_parent_adds_no_doubt_and_hides_none(knowledge, library, model):
    library.run("ALTER TABLE invoices ADD sent date; UPDATE invoices SET sent = posted")
    rules = f"""{RULES}
    [[table]]
    name = "invoices"
    filter = "payer IN (SELECT id FROM accounts WHERE is_test = 0)"
    [[column]]
    name = "invoices.currency"
    deprecated = true"""
    assert knowledge("import", rules).returncode == 0
    revenue = "SELECT sum(amount) / 100.0{} FROM invoices WHERE state = 2 AND {} > '2020-01-01'"
    with closing(library.connect()) as connection:
        sql = "SELECT count(i.id) FROM invoices i RIGHT JOIN accounts a ON a.id = i.payer"
        assert "warning" not in explained(connection, f"echo {sql}")
        assert ask(connection, "SELECT count(*) FROM invoices WHERE payer > 0") == [(72,)]
        model.script(revenue.format(" / count(*)", "posted"))
        assert "does not follow the metric ARPA" in explained(connection, "ARPA")["warning"]
        model.script(revenue.format("", "sent"))
        assert "goes by sent" in explained(connection, "revenue since 2020")["warning"]
        assert "warning" not in explained(connection, "revenue sent since 2020")


def test_a_rule_reaches_only_who_may_read_what_it_names(session, site, library, model, tmp_path):
    (file := tmp_path / "nl2sql.toml").write_text(
        """[[policy]]
        users = ["alice"]
        hide = ["accounts.is_test", "invoices.state", "invoices.currency"]"""
    )
    model.script(COUNT)
    with (
        site.start_proxy("--config", file) as proxy,
        closing(library.connect("alice", proxy)) as alice,
    ):
        told = explained(alice, "ARPA and revenue of accounts, invoices and rates")
    seen = f"{told} {model.prompts}"
    assert "Money is stored in cents" in seen
    assert not any(word in seen for word in ("is_test", "draft", "state =", "invoices.currency"))
    assert "the default filter of accounts could not be added" in told["warning"]


def test_a_metrics_parts_and_names_of_several_tables_are_withheld_too(
    knowledge, site, library, model, tmp_path
):
    library.run("ALTER TABLE rates ADD is_test int")
    rules = RULES.replace("accounts.is_test alone", "is_test alone")
    assert knowledge("import", rules).returncode == 0
    (file := tmp_path / "nl2sql.toml").write_text(
        """[[policy]]
        users = ["alice"]
        hide = ["accounts.is_test", "rates.is_test", "invoices.posted"]"""
    )
    model.script("SELECT 1")
    with site.start_proxy("--config", file) as proxy:
        for login in ("admin", "alice"):
            with closing(library.connect(login, proxy)) as connection:
                explained(connection, "our ARPA")
            shown = [word in model.prompts[-1] for word in ("posted", "is_test alone")]
            assert shown == [login == "admin"] * 2


def test_a_changed_filter_or_value_flags_the_pins_that_use_it(session, knowledge, nl2sql):
    voids = "SELECT count(*) FROM invoices WHERE state = 3"
    for sql in (COUNT, voids, "SELECT count(*) FROM books"):
        ask(session, sql)
    changed = RULES.replace("is_test = 0", "is_test < 1").replace('"void"', '"refunded"')
    assert "flagged: 2" in knowledge("import", changed).stdout
    flagged = map(json.loads, nl2sql("pins", "--flagged", "--format=json").stdout.splitlines())
    assert {pin["question"] for pin in flagged} == {f"echo {COUNT}", f"echo {voids}"}


def test_each_bad_rule_is_named(knowledge):
    broken = RULES.replace("is_test = 0", "is_tset = 0").replace("{logos}", "{logo count}")
    broken = broken.replace('"invoices.posted"', '"invoices.sent"')
    broken += '[[metric]]\nname = "loop"\nsql = "SELECT {loop}"\n'
    broken += '[[table]]\nname = "books"\nfilter = "id = 1; DELETE FROM books"\n'
    refused = knowledge("check", broken)
    assert refused.returncode == 1
    for entry in ('1 "accounts"', '3 "books"', '1 "revenue"', '3 "ARPA"', '4 "loop"'):
        assert entry in refused.stderr


@pytest.mark.makes("sqlite")
def test_eval_tries_a_file_without_importing_it(knowledge, library, nl2sql, model, tmp_path):
    (tmp_path / "k.toml").write_text(RULES)
    gold = {"question": "count accounts", "sql": "SELECT 35"}
    (tmp_path / "q.jsonl").write_text(json.dumps(gold))
    model.script(COUNT)
    scoring = "eval", "q.jsonl", "--databases", library.url, "--fail-under", 100
    assert nl2sql(*scoring, "--knowledge", "k.toml").returncode == 0
    assert nl2sql(*scoring).returncode == 1
    assert "cents" in model.prompts[0] and "cents" not in model.prompts[-1]


def test_a_draft_proposes_observations_that_pass_the_check(knowledge, library, nl2sql, tmp_path):
    in_force = 'version = 1\n# Ours.\n[[table]]\nname = "accounts"\ndescription = "Who buys"\n'
    knowledge("import", in_force)
    (tmp_path / "reports.sql").write_text(script(REPORTS))
    nl2sql("learn", library.url, "reports.sql")
    drafted = nl2sql("knowledge", "draft", library.url).stdout
    assert (
        '"Who buys"\n# # Observed in 7 of 7 reports:\n# filter = "accounts.is_test = 0"' in drafted
    )
    assert "# Ours." in drafted and knowledge("check", drafted).returncode == 0
    accepted = drafted.replace("# Ours.", "").replace("\n# ", "\n")
    imported = knowledge("import", accepted)
    assert imported.returncode == 0, imported.stderr
    assert 'name = "net revenue"' in accepted and '2 = "paid"' in accepted
    with closing(library.connect()) as connection:
        assert ask(connection, "SELECT count(*) FROM invoices") == [(72,)]
