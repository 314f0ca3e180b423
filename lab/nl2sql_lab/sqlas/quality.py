"""The eight quality metrics. Six need a judge model, and are left out without one."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.resources import files
from string import Template

from sqlglot import exp

from nl2sql_catalog.errors import OverLimit
from nl2sql_engine.model.base import Model, Request
from nl2sql_lab.sqlas.case import Case

JUDGED = {
    "sql_quality": 0.20,
    "faithfulness": 0.20,
    "answer_relevance": 0.15,
    "answer_completeness": 0.10,
    "complexity_match": 0.10,
    "fluency": 0.05,
}
WEIGHTS = JUDGED | {"schema_compliance": 0.10, "scan_efficiency": 0.10}
HABIT_PENALTY = 0.2
BEST_GRADE = 5
_GRADES = 'root ::= "{" ' + ' ", " '.join(rf'"\"{name}\": " [1-5]' for name in JUDGED) + ' "}"'


def quality(metrics: Mapping[str, float]) -> float:
    return sum(WEIGHTS[n] * score for n, score in metrics.items()) / sum(
        map(WEIGHTS.__getitem__, metrics)
    )


def measured(case: Case) -> dict[str, float]:
    shape = case.given.shape
    names = len(shape.tables) + len(shape.columns)
    compliance = 1 - len(unknown_names(case)) / max(names, 1) if shape.statements else 0
    scanning = max(0, 1 - HABIT_PENALTY * len(wasteful_habits(case)))
    return {"schema_compliance": compliance, "scan_efficiency": scanning}


def unknown_names(case: Case) -> set[str]:
    shape = case.given.shape
    # SQLite and MySQL read double quotes as text, so those count only if the query failed.
    texts = {c.name.lower() for c in shape.tree.find_all(exp.Column) if c.this.args.get("quoted")}
    columns = shape.columns - (set() if case.given.error else texts)
    return (shape.tables - case.schema.keys()) | {c for c in columns if not case.columns_named(c)}


def wasteful_habits(case: Case) -> list[str]:
    shape = case.given.shape
    tree, is_filtered = shape.tree, shape.has(exp.Where, exp.Limit, exp.Fetch)
    conditions = [node for where in tree.find_all(exp.Where) for node in where.find_all(exp.EQ)]
    patterns = [like.expression.name for like in tree.find_all(exp.Like, exp.ILike)]
    habits = {
        "SELECT *": any(select.is_star for select in tree.find_all(exp.Select)),
        "a join without a condition": has_cross_join(case),
        "GROUP BY without a filter": shape.has(exp.Group) and not is_filtered,
        "rows without a filter or limit": not (is_filtered or shape.aggregates),
        "a pattern that starts with a wildcard": any(p.startswith("%") for p in patterns),
        "a function of a filtered column": any(isinstance(c.this, exp.Func) for c in conditions),
    }
    return [habit for habit, is_present in habits.items() if is_present]


def has_cross_join(case: Case) -> bool:
    def is_free(join: exp.Join) -> bool:
        where = join.parent and join.parent.args.get("where")
        pairs = [(eq.this, eq.expression) for eq in where.find_all(exp.EQ)] if where else []
        in_where = any(isinstance(a, exp.Column) and isinstance(b, exp.Column) for a, b in pairs)
        on = join.args.get("on")
        return not (
            (on and on.find(exp.Column)) or join.args.get("using") or join.method or in_where
        )

    joins = case.given.shape.tree.find_all(exp.Join)
    return any(is_free(join) for join in joins if isinstance(join.this, exp.Table))


async def judged(case: Case, judge: Model) -> dict[str, float]:
    """Returns the judge's grades. It sees the question, the SQL and any response, but no rows."""
    outcome = f"It gave {len(case.given.rows)} rows." if case.given.is_watched else "It is valid."
    prompt = Template((files(__package__) / "judge.txt").read_text()).substitute(
        question=case.question,
        sql=case.given.shape.sql,
        outcome="It failed." if case.given.error else outcome,
        response=case.response or "(none: the rows were the answer)",
    )
    request = Request(prompt, grammar=_GRADES)
    with suppress(OverLimit, ValueError):
        reply = (await judge.complete(request, lambda activity: None)).text
        grades = json.loads("".join(re.findall(r"\{[^{}]*\}", reply)[-1:]))
        return {
            name: (grades[name] - 1) / (BEST_GRADE - 1)
            for name in JUDGED
            if type(grades.get(name)) in (int, float) and 1 <= grades[name] <= BEST_GRADE
        }
    return {}
