"""Past plans that went well and badly, which a planner that was not trained is shown."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import Access, TableName
from nl2sql_catalog.words import overlap
from nl2sql_engine.caller import Scope
from nl2sql_engine.prompts.templates import fill

FORMAT = 1
SHOWN = 2
LEAST_OVERLAP = 0.1


@dataclass(frozen=True)
class PlanExample:
    """A past question with a plan that worked and one that did not."""

    source: str
    database: str
    tables: Sequence[Sequence[str]]
    """All the tables that its plans were made from, each as its schema and name."""
    question: str
    good: str
    bad: str

    def is_visible(self, scope: Scope, access: Mapping[TableName, Access]) -> bool:
        """True if the caller may read all of those tables, since the plans may quote any part."""
        rights = [access.get(TableName(*table)) for table in self.tables]
        is_here = (self.source, self.database) == (scope.source, scope.database)
        return is_here and all(r and r.columns is None and not r.protected for r in rights)


def shown_for(question: str, visible: Iterable[PlanExample]) -> str:
    alike = sorted(visible, key=lambda past: -overlap(question, past.question))[:SHOWN]
    return "\n\n".join(
        fill("precedent", question=past.question, good=past.good, bad=past.bad)
        for past in alike
        if overlap(question, past.question) >= LEAST_OVERLAP
    )


def as_json(plan_examples: Iterable[PlanExample]) -> str:
    paths = list(map(asdict, plan_examples))
    return json.dumps({"format": FORMAT, "labels": "model-labelled", "paths": paths}, indent=1)


def read_plan_examples(file: Path) -> list[PlanExample]:
    hint = (
        "If it was adopted, delete it."
        " [planner] paths takes the paths.json of `nl2sql train planner --past-paths`."
    )
    try:
        content = json.loads(file.read_bytes())
        if content["format"] != FORMAT:
            raise BadInput(f"{file} is from a newer release", hint="Upgrade nl2sql.")
        return [_checked(PlanExample(**entry)) for entry in content["paths"]]
    except OSError as error:
        raise BadInput(f"cannot read {file}: {error.strerror}", hint=hint) from None
    except (ValueError, LookupError, TypeError):
        raise BadInput(f"{file} is no file of past paths", hint=hint) from None


def _checked(past: PlanExample) -> PlanExample:
    names = [part for table in past.tables for part in TableName(*table)]
    if not (
        names and all(isinstance(t, str) for t in (past.question, past.good, past.bad, *names))
    ):
        raise TypeError
    return past
