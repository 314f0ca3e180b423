"""The search by meaning, when several processes or roles share a store."""

import asyncio
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest

from nl2sql_catalog.databases.sqlite.source import SqliteSource
from nl2sql_catalog.index.indexer import Indexer
from nl2sql_catalog.options import IndexOptions, StoreOptions
from nl2sql_catalog.store.index import StoredIndex
from nl2sql_catalog.store.store import Store
from nl2sql_engine.caller import Scope
from nl2sql_engine.memory.examples import ExampleSearch
from nl2sql_engine.memory.pins import Pin, PinStore


class TwoMeanings:
    def __init__(self, name):
        self.name = name

    async def embed(self, texts):
        return [[1, 0.1 * ("other" in t)] if "cl" in t or "cus" in t else [0, 1] for t in texts]


@pytest.fixture
def with_store(home, tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as connection:
        connection.executescript("CREATE TABLE customers (id int); CREATE TABLE orders (id int)")

    async def run(test):
        store = Store(StoreOptions(), home)

        def indexer(embedder):
            source, stored = SqliteSource(tmp_path / "shop.db"), StoredIndex(store, "s", "shop")
            return Indexer("shop", source, stored, TwoMeanings(embedder), IndexOptions())

        try:
            return await test(store, indexer)
        finally:
            await store.close()

    return lambda test: asyncio.run(run(test))


def test_another_embedder_on_the_store_does_not_end_the_search_by_meaning(with_store):
    async def scores(_, indexer):
        ours = indexer("one")
        catalog = await ours.current()
        await indexer("another").current()
        return list((await ours.semantic.scores(catalog, "clients")).tables)

    assert with_store(scores) == [1, 0]


def test_copies_of_one_example_do_not_crowd_out_others(with_store, empty_store):
    scope, roles = Scope("s", "shop", "ann"), [f"role_{number}" for number in range(25)]

    async def questions(store, indexer):
        async def held():
            return roles

        published = [("clients by city", role) for role in roles] + [("other clients", "public")]
        for question, role in published:
            pin = Pin(question, "SELECT 1", [], "knowledge", published_to=role)
            await PinStore(store).replace(scope.whole_database, pin, "")
        session = SimpleNamespace(scope=scope, roles=held)
        found = await ExampleSearch(store).most_similar("clients", session, indexer("one").semantic)
        return [pin.question for pin in found]

    assert with_store(questions) == ["clients by city", "other clients"]
