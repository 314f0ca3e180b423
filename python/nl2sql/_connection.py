"""The two kinds of connection, which hand their calls to a session on a thread of its own."""

import asyncio
import atexit
import os
import threading
from collections.abc import Callable, Coroutine, Generator
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar

from nl2sql._answer import Answer
from nl2sql._error import Error
from nl2sql._session import Session
from nl2sql_catalog.errors import Nl2sqlError

T = TypeVar("T")
FilePath = str | os.PathLike[str]


class _Background:
    """A session with its own event loop, since a notebook's loop is running already."""

    def __init__(self, url: FilePath, config: FilePath | None) -> None:
        self.session = Session(os.fspath(url), Path(config) if config else None)
        self._loop = asyncio.new_event_loop()
        self._calls: set[asyncio.Task[Any]] = set()
        self._closing: Future[None] | None = None
        threading.Thread(target=self._run, name="nl2sql", daemon=True).start()
        atexit.register(self._close_at_exit)  # Or the embedded store would be left running.
        self.opening = self.start(self.session.open)

    def start(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> Future[T]:
        if self._closing:
            raise Error("08003", "the connection is closed", "Connect again.")
        return asyncio.run_coroutine_threadsafe(self._call(work(*arguments)), self._loop)

    def close(self) -> Future[None]:
        if self._closing is None:
            atexit.unregister(self._close_at_exit)
            self._closing = asyncio.run_coroutine_threadsafe(self._close(), self._loop)
            self._closing.add_done_callback(
                lambda _: self._loop.call_soon_threadsafe(self._loop.stop)
            )
        return self._closing

    def _run(self) -> None:
        # The runner ends what is left in the background, and closes the loop.
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.get_loop().run_forever()

    async def _call(self, work: Coroutine[Any, Any, T]) -> T:
        task = asyncio.current_task()
        assert task
        self._calls.add(task)
        try:
            return await work
        except Nl2sqlError as error:
            raise Error(error.sqlstate, error.message, error.hint) from None
        except RecursionError:
            raise Error("54000", "the SQL is too deeply nested", "Simplify it.") from None
        except Exception as fault:
            raise Error("XX000", "internal error in nl2sql") from fault
        finally:
            self._calls.discard(task)

    async def _close(self) -> None:
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self.session.close()

    def _close_at_exit(self) -> None:
        self.close().result()


def _wait(future: Future[T]) -> T:
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, this stops the model call or the query.


class Connection:
    """A database that takes questions. `connect` makes one. Threads may share it."""

    def __init__(self, url: FilePath, *, config: FilePath | None = None) -> None:
        self._background = _Background(url, config)
        self._session, self._start = self._background.session, self._background.start
        try:
            _wait(self._background.opening)
        except BaseException:
            self.close()
            raise

    def ask(self, question: str, *values: object, follows: Answer | None = None) -> Answer:
        """Returns all rows that answer a question. `values` fill the names in its braces.

        A question that begins with THEN follows up the last one. `follows` names another.
        """
        return _wait(self._start(self._session.ask, question, values, follows))

    def sql(self, question: str, *values: object, follows: Answer | None = None) -> str:
        """Returns the SQL for a question, and does not run it."""
        return _wait(self._start(self._session.sql, question, values, follows))

    def teach(self, question: str, sql: str) -> str:
        """Makes this SQL the verified answer to a question, and says what was done."""
        return _wait(self._start(self._session.teach, question, sql))

    def forget(self, question: str) -> str:
        """Drops the stored SQL of a question, and says what was done."""
        return _wait(self._start(self._session.forget, question))

    def flag(self, question: str, reason: str) -> str:
        """Reports a question's answer as wrong to the admins, and says what was done."""
        return _wait(self._start(self._session.flag, question, reason))

    def close(self) -> None:
        self._background.close().result()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncConnection:
    """The twin of `Connection` whose methods are awaited. `connect_async` makes one."""

    def __init__(self, url: FilePath, *, config: FilePath | None = None) -> None:
        self._background = _Background(url, config)
        self._session = self._background.session

    async def ask(self, question: str, *values: object, follows: Answer | None = None) -> Answer:
        return await self._call(self._session.ask, question, values, follows)

    async def sql(self, question: str, *values: object, follows: Answer | None = None) -> str:
        return await self._call(self._session.sql, question, values, follows)

    async def teach(self, question: str, sql: str) -> str:
        return await self._call(self._session.teach, question, sql)

    async def forget(self, question: str) -> str:
        return await self._call(self._session.forget, question)

    async def flag(self, question: str, reason: str) -> str:
        return await self._call(self._session.flag, question, reason)

    async def close(self) -> None:
        await asyncio.shield(asyncio.wrap_future(self._background.close()))

    async def _call(self, work: Callable[..., Coroutine[Any, Any, T]], *arguments: Any) -> T:
        await asyncio.shield(asyncio.wrap_future(self._background.opening))
        return await asyncio.wrap_future(self._background.start(work, *arguments))

    async def __aenter__(self) -> Self:
        try:
            await asyncio.wrap_future(self._background.opening)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()


def connect(url: FilePath, *, config: FilePath | None = None) -> Connection:
    """Opens a database by its URL or path. `config` is a settings file, by default nl2sql.toml."""
    return Connection(url, config=config)


def connect_async(url: FilePath, *, config: FilePath | None = None) -> AsyncConnection:
    """As `connect`, for `async with` or `await`."""
    return AsyncConnection(url, config=config)
