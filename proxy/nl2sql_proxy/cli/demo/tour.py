"""The questions that the demo asks. Only those that need no model can make it fail."""

import asyncio
import os
from dataclasses import dataclass

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.learning.store import ObservationStore
from nl2sql_proxy.cli.demo.psql import Psql
from nl2sql_proxy.cli.demo.shop import DATABASE, FOLDER, TENANTS

ACME, GLOBEX = TENANTS
MODEL_SECONDS = 90
LEARNING_SECONDS = 120


@dataclass
class Tour:
    """The demo's four parts, each under a heading."""

    psql: Psql
    observations: ObservationStore
    _is_model_too_slow: bool = False

    async def run(self) -> None:
        _heading("1. One question under two tenants. Row-level security gives each its own rows.")
        for tenant in TENANTS:
            await self._verified(tenant, "ASK 'top 5 customers by revenue'")
        # By now the engine is up, and can learn from these while the other parts are shown.
        await self._run_reports()

        _heading("2. A template, filled from plain words: units sold of {product}")
        await self._verified(ACME, "ASK 'units sold of espresso grinder'")

        _heading("3. A metric that the team has defined")
        await self._verified(ACME, "SELECT * FROM nl2sql_examples('net')")
        await self._by_model(ACME, "what is our net revenue?")

        _heading("4. A convention, learnt from four reports that have just passed the proxy")
        print(f"learnt: {await self._convention()}")
        print("A strong model is told of it. SQL that leaves it out comes with a warning.")
        await self._by_model(ACME, "how many orders were returned?")

    async def _run_reports(self) -> None:
        reports = str(FOLDER / "reports.sql")
        await self.psql.run(ACME, "--quiet", "--output", os.devnull, "--file", reports)

    async def _verified(self, login: str, statement: str) -> None:
        if not await self._show(login, statement, "no model", None):
            raise Nl2sqlError("the demo has failed", hint="See the error above, and run it again.")

    async def _by_model(self, login: str, question: str) -> None:
        if self._is_model_too_slow:
            print(f"Left out, since the model is slow just now: {question}")
            return
        try:
            if not await self._show(login, question, "the model's SQL", MODEL_SECONDS):
                print("The model had no answer, and the demo goes on without it.")
        except TimeoutError:
            self._is_model_too_slow = True
            print("This machine is too busy for the model, and the demo goes on without it.")

    async def _show(self, login: str, statement: str, source: str, seconds: float | None) -> bool:
        print(f"\n{login}=> {statement};  -- {source}", flush=True)
        return await self.psql.run(login, "--pset=pager=off", "-c", statement, seconds=seconds)

    async def _convention(self) -> str:
        for tick in range(1, 5 * LEARNING_SECONDS):
            for each in (await self.observations.current(DATABASE)).all:
                if each.is_strong:
                    return f"{each.wording}, in {each.evidence}"
            if tick % 50 == 0:  # An engine that is behind drops its sample of the traffic.
                await self._run_reports()
            await asyncio.sleep(0.2)
        raise Nl2sqlError("nothing was learnt from the reports", hint="See the log above.")


def _heading(text: str) -> None:
    print(f"\n=== {text}", flush=True)
