"""The engine's sections of the settings file. docs/settings.md explains each key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, get_args

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.schema import TableName

StrategyName = Literal["auto", "direct", "rewrite", "tree", "agent"]
Share = Annotated[float, "from 0 to 1"]


def strategy_named(text: str) -> str:
    """The value of a session's `nl2sql.strategy`. Empty, if the settings decide."""
    name, known = text.strip().lower(), get_args(StrategyName)
    if name and name not in known:
        raise BadInput(
            "nl2sql.strategy names no strategy", hint=f"Set it to one of {', '.join(known)}."
        )
    return name


@dataclass(frozen=True)
class ModelOptions:
    url: str = field(default="", repr=False)
    name: str = ""
    api_key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_tokens: int | None = None
    threads: int | None = None
    small: bool = False

    @property
    def is_set(self) -> bool:
        return bool(self.url or self.name)


@dataclass(frozen=True)
class PlannerOptions(ModelOptions):
    paths: str = ""


@dataclass(frozen=True)
class AnswerOptions:
    strategy: StrategyName = "auto"
    min_confidence: Share = 0
    timeout: float = 300
    calls: int = 20
    tokens: int = 200_000
    attempts: int = 3
    samples: int | None = None
    schema_tokens: int | None = None
    verified_only: tuple[str, ...] = ()


@dataclass(frozen=True)
class CacheOptions:
    paraphrases: bool = True
    results_ttl: float | None = None


@dataclass(frozen=True)
class TenancyOptions:
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class GuardOptions:
    allow_functions: tuple[str, ...] = ()

    @property
    def functions(self) -> list[TableName]:
        for name in self.allow_functions:
            if not all(name.partition(".")):
                raise BadInput(
                    f'[guard] allow_functions: "{name}" has no schema',
                    hint=f'Write "public.{name}", or on MySQL its database in place of public.',
                )
        return [TableName(*name.split(".", 1)) for name in self.allow_functions]


@dataclass(frozen=True)
class LimitOptions:
    question_characters: int = 2000
    statement_timeout: float = 60
    lock_timeout: float = 5
    plan_cost: float = 100_000_000
    statement_bytes: int = 1024 * 1024
    login_timeout: float = 30
    connections: int = 5000
    questions_per_minute: int = 600
    model_queue: int = 100


@dataclass(frozen=True)
class AuditOptions:
    keep_days: float = 90
    prompt_price: float | None = None
    reply_price: float | None = None


@dataclass(frozen=True)
class PolicyOptions:
    users: tuple[str, ...]
    tables: tuple[str, ...] | None = None
    hide: tuple[str, ...] = ()
    mask: Mapping[str, str] = field(default_factory=dict)
    rows: Mapping[str, str] = field(default_factory=dict)
    attributes: Mapping[str, Mapping[str, object]] = field(default_factory=dict)

    @property
    def protected_tables(self) -> set[str]:
        """As the policy spells them."""
        return {*self.rows, *(column.rpartition(".")[0] for column in (*self.hide, *self.mask))}


def bare_name(pattern: str) -> str:
    """A policy's table name in lower case, without its schema."""
    return pattern.lower().split(".", 1)[-1]


def possible_names(patterns: Iterable[str]) -> frozenset[str]:
    """What the tables that these may match are called, since a name can itself hold a dot."""
    return frozenset(name for pattern in patterns for name in (pattern.lower(), bare_name(pattern)))
