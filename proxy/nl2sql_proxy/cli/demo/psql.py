"""Runs psql against the demo's proxy."""

import asyncio
import os
import signal
from dataclasses import dataclass
from pathlib import Path

from nl2sql_catalog.databases.postgres.url import PostgresUrl


@dataclass(frozen=True)
class Psql:
    """The psql program, connected to the demo's proxy."""

    program: Path
    proxy: PostgresUrl

    async def run(self, login: str, *options: str, seconds: float | None = None) -> bool:
        """Returns whether all went well. After `seconds` it cancels, and raises TimeoutError."""
        environment = {k: v for k, v in os.environ.items() if not k.startswith("PG")}
        process = await asyncio.create_subprocess_exec(
            self.program,
            *("-X", "-h", self.proxy.host, "-p", str(self.proxy.port)),
            *("-U", login, "-d", self.proxy.database, *options),
            env=environment | {"PGPASSWORD": self.proxy.password or ""},
        )
        try:
            return await asyncio.wait_for(process.wait(), seconds) == 0
        except TimeoutError:
            process.send_signal(signal.SIGINT)
            await process.wait()
            raise
