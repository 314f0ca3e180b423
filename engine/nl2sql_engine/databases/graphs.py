"""A walk over names that lead to other names, such as views to tables or roles to members."""

from collections.abc import Callable, Collection, Iterable
from typing import TypeVar

T = TypeVar("T")


def reach(roots: Iterable[T], step: Callable[[T], Collection[T]]) -> set[T]:
    """Returns the roots, and all that can be reached from them."""
    found, waiting = set(), list(roots)
    while waiting:
        if (item := waiting.pop()) not in found:
            found.add(item)
            waiting += step(item)
    return found
