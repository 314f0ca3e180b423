"""The trained models and examples that can help the main model with a step of a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass

from nl2sql_engine.generation.plan_examples import PlanExample
from nl2sql_engine.model.calls import ModelCalls


@dataclass(frozen=True)
class AuxiliaryModels:
    """The optional helpers of the main model: a rewriter, a planner and past plans."""

    rewriter: ModelCalls | None = None
    planner: ModelCalls | None = None
    plan_examples: Sequence[PlanExample] = ()
    auto_rewrites: bool = False
    """True if the settings name a rewriter. An adopted one has only beaten another rewriter."""
