"""The agent strategy, AriaSQL's ReAct loop. Its tools are lines of text, which suit any model."""

import re
from dataclasses import dataclass, field, replace
from itertools import pairwise

from nl2sql_catalog.errors import QueryError
from nl2sql_catalog.retrieval.render import estimate_tokens
from nl2sql_catalog.retrieval.search import Search
from nl2sql_catalog.schema import TableName
from nl2sql_engine.generation.abstention import no_usable_sql, raise_if_declined
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.task import Task
from nl2sql_engine.model.reasoning import without_reasoning
from nl2sql_engine.prompts import gbnf

MOST_TURNS = 10
MOST_REPEATS = 2
MOST_LISTED = 40
LONGEST_INPUT = 4000
_LABEL = re.compile(
    r"^[^\w\n]*+(?:Action (?=Input))?(Action|Input|Observation|Thought)[^\w\n:]*+:\**",
    re.MULTILINE | re.IGNORECASE,
)


def _read_action(text: str) -> tuple[str, str]:
    """Returns the tool and the input of a reply's first action. Without one, it is an answer."""
    _, *parts = _LABEL.split(text)
    sections = [(label.lower(), body) for label, body in zip(parts[::2], parts[1::2], strict=True)]
    for (label, body), (next_label, next_body) in pairwise([*sections, ("", "")]):
        if label == "action" and (tool := re.search(r"\w+", body)):
            return tool[0].lower(), next_body.strip() if next_label == "input" else ""
    return "answer", text


@dataclass
class _Agent:
    task: Task
    transcript: list[str] = field(default_factory=list)
    described: set[TableName] = field(default_factory=set)
    useful: tuple[str, ...] = ("describe",)
    """The tools that lead on from here. A small model would otherwise repeat one for ever."""
    failure: RejectedSql = field(
        default_factory=lambda: RejectedSql("", QueryError("it gave no answer"))
    )

    async def plan(self) -> None:
        """Has the model plan, and lists the tables, so that it sees names before it writes SQL."""
        plan = (await self.task.consult("plan"))[:LONGEST_INPUT]
        self.task.note(f"planned: {plan}")
        self.transcript.append(f"Plan: {plan}")
        self._record("list", self.task.question, self._list(""))

    async def turn(self) -> Draft | None:
        request = self.task.prompts.request("act", transcript="\n\n".join(self.transcript))
        reply = await self.task.ask(replace(request, grammar=gbnf.action(*self.useful)))
        raise_if_declined(reply.text)
        tool, given = _read_action(without_reasoning(reply.text))
        if tool in ("execute", "answer"):
            draft, observation = await self._execute(given)
            self.useful = ("answer",) if draft else ("execute",)
            if draft and tool == "answer":
                self.task.note(f"answered: {observation}")
                return draft
        elif tool == "describe":
            tables = [table.name for table in self.task.checker.tables_named_in(given)]
            self.useful = ("execute",)
            observation = self._describe(tables) or f"There is no such table.{self._unseen()}"
        else:
            observation = self._list(given) if tool == "list" else "There is no such action."
        self._record(tool, given, observation)
        return None

    def _record(self, tool: str, given: str, observation: str) -> None:
        given = given[:LONGEST_INPUT]
        outcome = f" ({observation.partition(chr(10))[0]})" if tool in ("execute", "answer") else ""
        self.task.note(f"{tool}: {given}{outcome}")
        self.transcript.append(f"Action: {tool}\nInput: {given}\nObservation: {observation}")

    def _list(self, words: str) -> str:
        retriever, selection = self.task.retriever, self.task.selection
        names = [table.name for table in selection.tables]
        if words:
            names = [*retriever.rank(Search(retriever.catalog, words, None)).tables]
        listed = ", ".join(map(selection.renderer.table_name, names[:MOST_LISTED]))
        return listed + (" and more" if len(retriever.names) > len(names[:MOST_LISTED]) else "")

    def _describe(self, names: list[TableName]) -> str:
        """Shows tables. One that is too wide is cut as retrieval did, or to its first columns."""
        task, texts = self.task, []
        room = (task.options.schema_tokens or task.calls.model.schema_tokens) // max(len(names), 1)
        shown = {table.name: table for table in task.selection.tables}
        for name in names:
            table = task.retriever.as_seen(name)
            if task.retriever.is_detailed:
                (table,) = task.retriever.in_detail([name], room, task.question)
            while (
                estimate_tokens(text := task.selection.renderer.table(table)) > room
                and table.columns[1:]
            ):
                half = replace(table, columns=table.columns[: len(table.columns) // 2])
                table = shown.pop(name, half)
            texts.append(text)
        self.described.update(names)
        return "\n\n".join(texts)

    def _unseen(self) -> str:
        """Shows the matching tables that the model has not seen, after it has made up a name."""
        names = [t.name for t in self.task.selection.tables if t.name not in self.described]
        return f"\nThese tables match the question:\n{self._describe(names)}" if names else ""

    async def _execute(self, sql: str) -> tuple[Draft | None, str]:
        if unseen := [
            t.name for t in self.task.checker.tables_named_in(sql) if t.name not in self.described
        ]:
            return None, f"Not run. Check it against its tables first:\n{self._describe(unseen)}"
        try:
            draft = await self.task.draft(sql)
        except RejectedSql as failure:
            self.failure, error = failure, failure.error
            others = self._unseen() if error.sqlstate == "42P01" else ""
            return None, f"it fails: {error.message}. {error.hint}".strip() + others
        trial = await self.task.trial(draft)
        return None if trial.failure else draft, str(trial)


async def agent(task: Task) -> Draft:
    """Lets the model use tools until it answers. SQL that it merely executes may be a probe."""
    work = _Agent(task)
    await work.plan()
    executed, repeats = None, 0
    for _ in range(MOST_TURNS):
        if draft := await work.turn():
            return draft
        latest = work.transcript[-1]
        if latest == executed:
            if (repeats := repeats + 1) > MOST_REPEATS or task.calls.model.is_small:
                break
            work.transcript.append(task.prompts.part("repeating"))
        executed = latest
    raise no_usable_sql(work.failure)
