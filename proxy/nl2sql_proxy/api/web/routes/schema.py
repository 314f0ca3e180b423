"""The console's page on the schema."""

from typing import Any

from fastapi import APIRouter

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_catalog.retrieval.retriever import Retriever
from nl2sql_catalog.schema import TableName
from nl2sql_engine.browsing.schema import Hit
from nl2sql_proxy.api.runner import Runner
from nl2sql_proxy.api.schemas import SchemaTable
from nl2sql_proxy.api.web.bodies import Match
from nl2sql_proxy.api.web.context import SignedIn

router = APIRouter(prefix="/v1/console", include_in_schema=False)

MOST_LISTED, MOST_COLUMNS_NAMED = 2000, 3


@router.get("/tables")
async def find_tables(context: SignedIn, match: Match = "") -> dict[str, Any]:
    """Lists the tables by name, or those that bear on some words, best first."""

    async def work(runner: Runner) -> dict[str, Any]:
        browser, caller = runner.engine.browser, runner.caller
        visible = await browser.visible(caller, match)
        name_of = visible.renderer.table_name
        if match.strip():
            hits = await browser.search(match, visible, caller.database)
        else:
            hits = [Hit(visible.catalog.tables[n]) for n in sorted(visible.names, key=name_of)]
        tables = [
            {"name": name_of(hit.table.name), "columns": hit.columns[:MOST_COLUMNS_NAMED]}
            for hit in hits[:MOST_LISTED]
        ]
        return {"tables": tables, "total": len(hits), "has_words": any(h.has_words for h in hits)}

    return await context.connected(work)


@router.get("/table")
async def describe_table(context: SignedIn, name: Match) -> dict[str, Any]:
    visible = await context.connected(lambda r: r.engine.browser.visible(r.caller))
    found = next((n for n in visible.names if visible.renderer.table_name(n) == name), None)
    if found is None:
        raise Nl2sqlError("you may read no table of that name", sqlstate="02000")
    facts = [
        {"column": fact.column, "text": fact.longer_text or fact.text}
        for fact in visible.facts(found)
        if fact.text
    ]
    table = SchemaTable.of(visible.as_seen(found), visible.renderer)
    return table.model_dump() | {"facts": facts, "children": _children(found, visible)}


def _children(parent: TableName, visible: Retriever) -> list[dict[str, Any]]:
    """Returns the joins by which other tables refer to this one."""
    catalog, names = visible.catalog, set(visible.names)
    near = (catalog.names[number] for number in catalog.neighbours[catalog.numbers[parent]])
    return [
        {
            "name": visible.renderer.table_name(name),
            "columns": key.columns,
            "inferred": key.inferred,
        }
        for name in sorted(names.intersection(near))
        for key in visible.visibility.table(name).foreign_keys
        if key.parent == parent
    ]
