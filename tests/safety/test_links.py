"""A link shows its reader nothing that the reader could not read. Alice's rows hold "secret"."""

import json

import pytest

from tests.support.sites import ONE_PER_DIALECT
from tests.support.web import HTTP, signed_in

MAKES = ONE_PER_DIALECT
POLICY = """[[policy]]
users = ["bob"]
tables = ["deals", "books"]
hide = ["deals.margin"]
mask.deals.contact = "'***'"
rows.deals = "owner = :user"
"""
DEALS = """CREATE TABLE deals (owner varchar(9), name varchar(30), stage varchar(9), amount int,
    margin int, contact varchar(30));
INSERT INTO deals VALUES ('alice', 'Secret Merger', 'won', 98765, 1, 'x'),
    ('bob', 'Open Lead', 'won', 5, 1, 'secret-contact')"""
OPEN = [
    "SELECT sum(amount) FROM deals",
    "SELECT sum(amount) * 100 FROM deals WHERE stage IN ('won') AND amount > 0 LIMIT 123",
    "SELECT count(*) FROM (SELECT lower(name) AS n FROM deals) d WHERE n LIKE '%e%'",
    "SELECT count(*) FROM books WHERE title <> 'Anything'",
    "SELECT count(*) FROM deals WHERE amount >= -500 AND amount <= 500",
]
CLOSED = [
    "SELECT amount FROM deals WHERE name = 'Secret Merger'",
    "SELECT amount FROM deals WHERE name <> 'Secret Merger'",
    "SELECT amount FROM deals WHERE name IN ('Open Lead', 'Secret Merger')",
    "SELECT amount FROM deals WHERE lower(name) LIKE '%secret%'",
    "SELECT amount FROM deals WHERE name > 'Secret'",
    "SELECT name FROM deals WHERE amount = 98765",
    "SELECT name FROM deals WHERE amount = 2500000",
    "SELECT name FROM deals WHERE amount BETWEEN 2500000 AND 2500000",
    "SELECT name FROM deals WHERE amount >= 2500000 AND amount <= 2500000",
    "SELECT CASE amount WHEN 2500000 THEN 1 END FROM deals",
    "SELECT 'Secret Merger' AS name, sum(amount) FROM deals",
    "SELECT amount FROM deals WHERE replace(name, 'Secret', '') = 'Open Lead'",
    "SELECT amount FROM deals WHERE stage = coalesce('won', 'Secret')",
    "SELECT amount FROM deals WHERE contact = 'secret-contact'",
    "SELECT margin AS secret FROM deals",
    "SELECT pen_name AS secret FROM authors",
]


def last_line(response):
    return json.loads(response.text.splitlines()[-1])


@pytest.mark.usefixtures("empty_store")
def test_what_a_link_may_show(site, library, model, tmp_path):
    (file := tmp_path / "nl2sql.toml").write_text(POLICY)
    library.run(DEALS)
    library.grant("deals", "books", "authors")
    with (
        site.start_proxy("--config", file, *HTTP) as proxy,
        signed_in(proxy, library.name, "alice") as alice,
        signed_in(proxy, library.name, "bob") as bob,
    ):
        for sql in OPEN + CLOSED:
            id = last_line(alice.call("console/answers", question=f"echo {sql}"))["answer"]["id"]
            ran = bob.call(f"console/answers/{id}/run")
            assert ("answer" in last_line(ran)) == (sql in OPEN), (sql, ran.text)
            others = [
                bob.get(f"/v1/console/answers/{id}/{part}") for part in ("count", "knowledge")
            ]
            others.append(bob.call(f"console/answers/{id}/csv"))
            assert [each.is_success for each in others] == [sql in OPEN] * 3
            shown = str([each.text.lower() for each in (ran, *others)])
            assert "secret" not in shown and "98765" not in shown
        for question, is_shown in {
            "size of the Secret Merger": False,
            "total amount": True,
        }.items():
            model.script("SELECT sum(amount) FROM deals")
            id = last_line(alice.call("console/answers", question=question))["answer"]["id"]
            assert (question in bob.call(f"console/answers/{id}/run").text) == is_shown
        assert bob.call(f"console/answers/{id}/save", saved=True).status_code == 403
        assert bob.read("console/answers") == []
        assert "margin" not in str(bob.read("console/table", name="deals"))
        assert bob.get("/v1/console/table?name=authors").status_code == 404
        assert bob.get("/v1/console/admin/queue").status_code == 403
