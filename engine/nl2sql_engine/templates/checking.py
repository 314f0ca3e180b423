"""Takes a template's SQL through the guard, and finds its parameters."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.schema import Access, TableName
from nl2sql_engine.databases.dialect import CallerSession, CheckedQuery, Dialect
from nl2sql_engine.databases.parsing import readings
from nl2sql_engine.databases.select_scope import QueryContext
from nl2sql_engine.parameters import PERIOD_ENDS, Parameter
from nl2sql_engine.templates.binding import with_samples
from nl2sql_engine.templates.inference import infer
from nl2sql_engine.templates.placeholders import placeholders_in, slot_names, split_at_placeholders

MOST_PARAMETERS = 20
_FIRST_MARKER = 91827364500


@dataclass(frozen=True)
class Template:
    """A template's SQL as the guard left it, with its parameters in the question's order."""

    sql: str
    parameters: tuple[Parameter, ...]


@dataclass(frozen=True)
class Marked:
    """SQL in which a number stands for each placeholder, so that the guard can read it."""

    question: str
    sql: str
    names: dict[str, str]
    """The name of each number's placeholder."""

    @staticmethod
    def of(question: str, sql: str, dialect: Dialect) -> "Marked":
        used = placeholders_in(sql, question, dialect.sqlglot)
        markers = {name: str(_FIRST_MARKER + place) for place, name in enumerate(sorted(used))}
        if len(used) > MOST_PARAMETERS or any(marker in sql for marker in markers.values()):
            raise QueryError(
                f"a template may have {MOST_PARAMETERS} placeholders", hint="Split it."
            )
        marked, *rest = split_at_placeholders(sql, frozenset(used), dialect.sqlglot)
        for name, after in zip(rest[::2], rest[1::2], strict=True):
            marked += (" " if marked[-1:].isalnum() else "") + markers[name] + after
        return Marked(question, marked, {marker: name for name, marker in markers.items()})

    def require_all_slots(self) -> None:
        used = set(self.names.values())
        for slot in slot_names(self.question):
            if slot not in used and not {slot + end for end in PERIOD_ENDS} <= used:
                raise QueryError(
                    f"the question has {{{slot}}}, but the SQL has no :{slot}",
                    hint=f"Write :{slot} without quotes, or :{slot}_start and :{slot}_end.",
                )

    async def checked(
        self, session: CallerSession, access: Mapping[TableName, Access]
    ) -> CheckedQuery:
        """Has the guard read it. It is not planned, since the numbers may be of the wrong type."""
        self.require_all_slots()
        try:
            return await session.check(self.sql, access, plan=False)
        except QueryError as error:
            raise QueryError(
                self._unmarked(error.message), hint=error.hint, sqlstate=error.sqlstate
            ) from None

    def _unmarked(self, text: str) -> str:
        return re.sub("|".join(self.names), lambda found: f":{self.names[found[0]]}", text)

    async def template(
        self, checked: CheckedQuery, context: QueryContext, session: CallerSession, dialect: Dialect
    ) -> tuple[Template, CheckedQuery]:
        """Takes what the guard made of this SQL. Returns also its check with sample values."""
        if (query := next(readings(checked.sql, dialect.sqlglot), (None,))[0]) is None:
            raise QueryError(
                "the places of the parameters cannot be told", hint="Simplify the SQL."
            )
        sql = self._unmarked(checked.sql)
        template = Template(sql, tuple(self._parameters(query, context)))
        try:
            sampled = await session.check(with_samples(sql, template.parameters, dialect), None)
        except QueryError as error:
            kinds = ", ".join(f":{each.name} as {each.kind}" for each in template.parameters)
            error.hint = f"It was tried with {kinds}. If one has another type, put it in a CAST."
            raise
        names = [name.lower() for name in await session.column_names(sampled.sql)]
        if len(set(names)) < len(names):
            raise QueryError("two columns have the same name", hint="Give each its own, with AS.")
        return template, sampled

    def _is_end_of_period(self, marker: str) -> bool:
        name = self.names.get(marker, "")
        return name.endswith(PERIOD_ENDS[1]) and name not in slot_names(self.question)

    def _parameters(self, query: exp.Expr, context: QueryContext) -> Sequence[Parameter]:
        def at(name: str) -> Parameter:
            uses = [n for n in query.find_all(exp.Literal) if self.names.get(n.name) == name]
            if not uses:
                raise QueryError(f":{name} has no clear type here", hint="Put it in a CAST.")
            return infer(name, uses, context)

        for end in (n for n in query.find_all(exp.Literal) if self._is_end_of_period(n.name)):
            if isinstance(end.parent, exp.Between) or (
                isinstance(end.parent, exp.LTE) and end.arg_key == "expression"
            ):
                name = self.names[end.name]
                raise QueryError(f":{name} is the day after its period", hint=f"Write < :{name}.")

        return [
            at(slot)
            if slot in self.names.values()
            else replace(
                at(slot + PERIOD_ENDS[0]), name=slot, kind="period", is_list=False, column=None
            )
            for slot in slot_names(self.question)
        ]
