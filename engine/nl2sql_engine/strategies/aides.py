"""What can help the model with a step of a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_engine.model.calls import ModelCalls
from nl2sql_engine.strategies.precedents import Precedent


@dataclass(frozen=True)
class Aides:
    rewriter: ModelCalls | None = None
    planner: ModelCalls | None = None
    precedents: Sequence[Precedent] = ()
    auto_rewrites: bool = False
    """An adopted rewriter has only beaten another one, which says nothing of whether to rewrite."""
