"""Drafts from a dbt project, an Ossie file, a glossary and reports. Each must pass the check."""

import json
import sqlite3
import tomllib
from contextlib import closing

import openpyxl
import pytest
import yaml

from tests.support.firm import FIRM

SOURCES = """
sources:
  - name: app
    schema: main
    tables:
      - name: accounts
        description: '{{ doc("accounts") }}'
      - {name: rates, description: "DEPRECATED: use invoices.currency"}
      - {name: gone, description: Not there}
      - name: invoices
        columns:
          - name: state
            description: 2 is paid
            data_tests: [not_null, {accepted_values: {arguments: {values: [1, 2, 3]}}}]
          - {name: posted, description: Deprecated bills keep it, meta: {contains_pii: true}}
          - name: payer
            tests: [{relationships: {to: "source('app', 'accounts')", field: id}}]
"""
IS_REAL = "\"{{ Dimension('account__is_test') }} = 0\""
OLDER = f"""
semantic_models:
  - name: bills
    model: ref('bills')
    defaults: {{agg_time_dimension: posted}}
    entities:
      - {{name: bill, type: primary, expr: id}}
      - {{name: account, type: foreign, expr: payer}}
    dimensions: [{{name: posted, type: time}}]
    measures: [{{name: euros, agg: sum}}, {{name: bills, agg: sum, expr: 1, create_metric: true}}]
  - name: accounts
    model: ref('accounts')
    entities: [{{name: account, type: primary, expr: id}}]
    dimensions: [{{name: is_test, type: categorical}}]
metrics:
  - {{name: net_revenue, type: simple, type_params: {{measure: euros}}, filter: {IS_REAL}}}
  - {{name: per_bill, type: ratio, type_params: {{numerator: net_revenue, denominator: bills}}}}
  - {{name: to_date, type: cumulative, description: So far, type_params: {{measure: euros}}}}
"""
NEWER = f"""
models:
  - name: bills
    semantic_model: {{enabled: true}}
    agg_time_dimension: posted
    columns:
      - {{name: id, entity: {{type: primary, name: bill}}}}
      - {{name: payer, entity: {{type: foreign, name: account}}}}
      - {{name: posted, granularity: day, dimension: {{type: time}}}}
    metrics:
      - {{name: net_revenue, type: simple, agg: sum, expr: euros, filter: {IS_REAL}}}
      - {{name: bills, type: simple, agg: count, expr: 1}}
  - name: accounts
    semantic_model: {{enabled: true}}
    columns:
      - {{name: id, entity: {{type: primary, name: account}}}}
      - {{name: is_test, dimension: {{type: categorical}}}}
metrics:
  - {{name: per_bill, type: ratio, numerator: net_revenue, denominator: bills}}
  - {{name: to_date, type: cumulative, description: So far, input_metric: net_revenue}}
"""
OSSIE = """
semantic_model:
  - name: firm
    ai_context: {instructions: Amounts are cents.}
    datasets:
      - {name: buyers, source: firm.main.accounts, ai_context: {synonyms: [clients]}}
      - name: bills
        source: main.invoices
        fields:
          - name: euros
            expression: {dialects: [{dialect: ANSI_SQL, expression: amount / 100.0}]}
    relationships:
      - {name: paid_by, from: bills, to: buyers, from_columns: [payer], to_columns: [id]}
    metrics:
      - name: real_revenue
        expression:
          dialects:
            - {dialect: ANSI_SQL, expression: SUM(bills.euros * (1 - buyers.is_test))}
      - {name: repeated, expression: COUNT(buyers.id) FILTER (WHERE bills.state = 2)}
      - {name: foreign, expression: {dialects: [{dialect: SNOWFLAKE, expression: X()}]}}
"""
JOIN = {"from": ["invoices.payer"], "to": ["accounts.id"]}
REAL_REVENUE = sum(n for n in range(1, 81) if n % 40 < 36)


@pytest.fixture
def firm(tmp_path):
    with closing(sqlite3.connect(tmp_path / "firm.db")) as connection:
        connection.executescript(FIRM)
        yield connection


@pytest.fixture
def draft(nl2sql, firm, tmp_path):
    def run(files, *paths):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        drafted = nl2sql("knowledge", "draft", "firm.db", *(f"--from={path}" for path in paths))
        assert drafted.returncode == 0, drafted.stderr
        (tmp_path / "k.toml").write_text(drafted.stdout)
        assert nl2sql("knowledge", "check", "firm.db", "k.toml").returncode == 0
        content = tomllib.loads(drafted.stdout)
        entries = (
            e for kind in ("table", "column", "term", "metric") for e in content.get(kind, ())
        )
        return content | {entry.pop("name"): entry for entry in entries}, drafted.stderr

    return run


@pytest.mark.parametrize("semantics", [OLDER, NEWER], ids=["older", "newer"])
def test_a_dbt_project(draft, firm, semantics):
    files = {
        "dbt/dbt_project.yml": "name: firm",
        "dbt/models/docs.md": "{% docs accounts %}\nWho\nbuys\n{% enddocs %}",
        "dbt/models/sources.yml": SOURCES,
        "dbt/models/semantics.yml": semantics,
        "dbt/models/bills.sql": "{{ config(materialized='view') }} "
        "SELECT id, payer, posted, amount / 100.0 AS euros FROM {{ source('app', 'invoices') }}",
    }
    found, told = draft(files, "dbt")
    assert found["accounts"] == {"description": "Who buys"}
    assert found["rates"] == {"deprecated": "use invoices.currency"}
    assert found["invoices.state"] == {"description": "2 is paid", "values": ["1", "2", "3"]}
    assert found["invoices.posted"] == {"description": "Deprecated bills keep it", "personal": True}
    assert found["join"] == [JOIN]
    assert firm.execute(found["net revenue"]["sql"]).fetchall() == [(REAL_REVENUE,)]
    assert found["per bill"]["sql"] == "SELECT 1.0 * {net revenue} / nullif({bills}, 0)"
    assert found["to date"] == {"description": "So far"}
    assert "source app.gone" in told and "metric to_date" in told


def test_a_metric_keeps_its_meaning_or_is_listed(draft):
    semantics = """
semantic_models:
  - name: bills
    description: Our bills
    model: ref('invoices')
    defaults: {agg_time_dimension: posted}
    entities: [{name: bill, type: primary, expr: id}]
    dimensions: [{name: posted, type: time}, {name: due, type: time, expr: currency}]
    measures: [{name: amount, agg: sum, agg_time_dimension: due}, {name: id, agg: count}]
metrics:
  - name: owed
    type_params: {measure: {name: amount, fill_nulls_with: 0}}
    filter: "{{ TimeDimension('metric_time', 'day') }} > '2020'"
  - name: monthly
    type_params: {measure: amount}
    filter: "{{ Dimension('bill__posted').grain('month') }} = '2020-01-01'"
  - {name: retired, type_params: {measure: amount}, config: {enabled: false}}
  - {name: half, type: derived, type_params: {expr: owed/2, metrics: [owed]}}
  - {name: booking, type_params: {measure: id}}
  - {name: bookings, type_params: {measure: amount}}
  - {name: size, type: ratio, type_params: {numerator: bookings, denominator: booking}}
"""
    found, told = draft({"p/dbt_project.yml": "name: p", "p/models/s.yml": semantics}, "p")
    sql = found["owed"]["sql"]
    assert "COALESCE(SUM(bills.amount), 0)" in sql and "DATE(bills.currency) >" in sql
    for name in ("monthly", "retired", "bookings", "size"):
        assert name not in found and f"metric {name}:" in told
    assert "semantic model bills" in told and found["half"]["sql"] == "SELECT {owed} * 1.0 / 2"


def test_a_manifest(draft, firm):
    def model(name, **more):
        return {"resource_type": "model", "name": name, "schema": "dev", "columns": {}} | more

    arguments = {"column_name": "payer", "to": "ref('accounts')", "field": "id"}
    arguments["model"] = "{{ get_where_subquery(ref('bills')) }}"
    test = {"name": "relationships", "kwargs": arguments}
    semantics = yaml.safe_load(OLDER.replace("agg: sum}", "agg: sum, expr: amount / 100.0}"))
    manifest = {kind: {e["name"]: e for e in own} for kind, own in semantics.items()}
    manifest["nodes"] = {
        "model.firm.bills": model("bills", alias="invoices", description="Sent monthly"),
        "model.firm.accounts": model("accounts"),
        "test.firm.key": {"resource_type": "test", "test_metadata": test},
    }
    found, _ = draft({"manifest.json": json.dumps(manifest)}, "manifest.json")
    assert (found["invoices"], found["join"]) == ({"description": "Sent monthly"}, [JOIN])
    assert found["net revenue"]["date"] == "invoices.posted"
    assert firm.execute(found["net revenue"]["sql"]).fetchall() == [(REAL_REVENUE,)]


def test_an_ossie_file(draft, firm):
    found, told = draft({"firm.yaml": OSSIE}, "firm.yaml")
    assert (found["instructions"], found["join"]) == (["Amounts are cents."], [JOIN])
    assert found["accounts"] == {"synonyms": ["clients"]}
    assert "invoices.amount" in found["euros"]["description"]
    assert firm.execute(found["real revenue"]["sql"]).fetchall() == [(REAL_REVENUE,)]
    assert "metric foreign" in told and "metric repeated" in told


def test_glossaries_and_reports(draft, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Our words"], [], ["Term", "Definition"], ["Whale", "Pays a lot"], ["Blank"]):
        workbook.active.append(row)
    for title in ("Sales", "Old"):
        workbook.create_sheet(title).append(["Business Term", "Description"])
        workbook[title].append([title, "Of its own sheet"])
    workbook["Old"].sheet_state = "hidden"
    workbook.save(tmp_path / "words.xlsx")
    files = {
        "words.csv": 'Term;Definition;Owner\nNet promoter score (NPS);"Fans; less ""foes""";Sales',
        "reports/01_accounts-by-region.sql": "-- Copyright 2031\nSELECT region FROM accounts;",
        "reports/b.sql": "-- Title: paid bills\nSELECT count(*) FROM invoices WHERE state = 2",
        "reports/mail.sql": "SELECT id FROM accounts WHERE email LIKE 'buyer7%'",
        "reports/tidy.sql": "DELETE FROM accounts",
    }
    found, told = draft(files, "words.csv", "words.xlsx", "reports")
    assert found["Net promoter score"] == {"description": 'Fans; less "foes"', "synonyms": ["NPS"]}
    assert found["Whale"] == {"description": "Pays a lot"} and "Sales" in found
    assert [each["question"] for each in found["example"]] == ["accounts by region", "paid bills"]
    assert all(name in told for name in ("owner", "row 5", "sheet Old", "mail.sql", "tidy.sql"))


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("a.yml", "a: [", "a.yml"),
        ("a.yml", "- 1", "a.yml"),
        ("a.json", '{"nodes": {"a": {}}}', "not a manifest"),
        ("a.xlsx", "text", "as a workbook"),
        ("a.csv", "a,b\n1,2", "no column named definition"),
        ("a.pdf", "", "of no kind"),
    ],
)
def test_a_bad_source_is_named(nl2sql, firm, tmp_path, name, text, error):
    (tmp_path / name).write_text(text)
    refused = nl2sql("knowledge", "draft", "firm.db", "--from", name)
    assert (refused.returncode > 0, refused.stdout, error in refused.stderr) == (True, "", True)
