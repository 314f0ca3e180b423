"""Runs slow work off the event loop, and shows its progress."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Coroutine, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from tqdm import tqdm

T = TypeVar("T")

NICENESS = 10
FULL_PRIORITY = "_NL2SQL_FULL_PRIORITY"
"""The variable by which the demo, which has no other SQL to put first, tells its processes so."""

_activities: list[Callable[[], str]] = []

# tqdm's default lock is a named semaphore, which would outlive a killed process.
tqdm.set_lock(threading.RLock())


async def in_thread(work: Callable[[], T]) -> T:
    """Works like `asyncio.to_thread`, but a download in progress does not hold up Ctrl-C."""
    outcome: Future[T] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(outcome)


def detach(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Starts a task that nobody may wait for, so that its failure alone is not logged."""
    task = asyncio.create_task(work)
    task.add_done_callback(lambda done: done.cancelled() or done.exception())
    return task


def give_way() -> None:
    """Lowers this process's priority, so that plain SQL on the same machine comes first."""
    if os.environ.get(FULL_PRIORITY):
        return
    os.nice(NICENESS)
    if os.getsid(0) == os.getpid():  # Linux shares time between sessions first.
        with suppress(OSError):
            Path("/proc/self/autogroup").write_text(str(NICENESS))


@contextmanager
def progress_bar(
    activity: str, total: int, unit: str, *, done: int = 0, quiet: bool = False
) -> Iterator[Callable[[int], object]]:
    """Yields the function that advances the bar. In a log it is redrawn only rarely."""
    with tqdm(
        desc=activity,
        total=total,
        initial=done,
        unit=unit,
        unit_scale=unit == "B",
        mininterval=0.1 if sys.stderr.isatty() else 10,
        disable=quiet,
    ) as bar:

        def describe() -> str:
            return activity if quiet else f"{activity}, {bar.n / max(total, 1):.0%}"

        _activities.append(describe)
        try:
            yield bar.update
        finally:
            _activities.remove(describe)


def current_activity() -> str | None:
    """Returns what the newest progress bar shows, for clients that wait but cannot see it."""
    return next((describe() for describe in _activities[-1:]), None)
