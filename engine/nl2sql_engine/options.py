"""The engine's sections of the settings file. docs/settings.md explains each key."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import date
from typing import Literal, get_args

from pydantic import InstanceOf, JsonValue, StrictBool, StrictFloat, StrictInt, StrictStr

from nl2sql_catalog.errors import BadInput
from nl2sql_catalog.options import Amount, AmountOrZero, Count, Share, Switch
from nl2sql_catalog.schema import TableName

StrategyName = Literal["auto", "direct", "rewrite", "tree", "agent"]
Attribute = StrictStr | StrictBool | StrictInt | StrictFloat | InstanceOf[date]
Attributes = Mapping[str, Mapping[str, Attribute | list[Attribute]]]
"""The values that a policy's expressions can use, by login and then by name."""
ONLY_FOR_TRYING = (
    "the embedded model is for trying nl2sql out: it is slow, and often wrong on a real database. "
    "For work, set [model] url and name to a strong model, such as https://api.openai.com/v1"
)


def strategy_named(text: str) -> str:
    """Validates a session's `nl2sql.strategy`. Returns "" if the settings are to decide."""
    name, known = text.strip().lower(), get_args(StrategyName)
    if name and name not in known:
        raise BadInput(
            "nl2sql.strategy names no strategy", hint=f"Set it to one of {', '.join(known)}."
        )
    return name


@dataclass(frozen=True)
class ModelOptions:
    """The settings of one language model, such as `[model]`, `[fallback]` or `[judge]`."""

    url: str = field(default="", repr=False)
    name: str = ""
    api_key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_tokens: Count | None = None
    threads: Count | None = None
    small: Switch = False
    temperature: AmountOrZero | None = None
    reasoning_effort: str = ""
    extra: Mapping[str, JsonValue] = field(default_factory=dict, repr=False)
    prompt_price: AmountOrZero | None = None
    cached_price: AmountOrZero | None = None
    reply_price: AmountOrZero | None = None

    @property
    def label(self) -> str:
        """What pins and audit records call this model."""
        return self.name or ("endpoint" if self.url else "embedded")

    @property
    def is_set(self) -> bool:
        return bool(self.url or self.name)


@dataclass(frozen=True)
class PlannerOptions(ModelOptions):
    """The `[planner]` settings: a model, or a file of past plans to show the main model."""

    paths: str = ""


@dataclass(frozen=True)
class AnswerOptions:
    """The `[answer]` settings, which choose the strategy and what a question may spend."""

    strategy: StrategyName = "auto"
    min_confidence: Share = 0
    on_doubt: Literal["warn", "refuse"] = "warn"
    replace_after: Amount = 60
    timeout: Amount = 300
    calls: Count = 20
    tokens: Count = 200_000
    attempts: Count = 3
    samples: Count | None = None
    schema_tokens: Count | None = None
    verified_only: tuple[str, ...] = ()


@dataclass(frozen=True)
class CacheOptions:
    """The `[cache]` settings, which say what is reused between questions."""

    paraphrases: Switch = True
    results_ttl: Amount | None = None


@dataclass(frozen=True)
class TenancyOptions:
    """The `[tenancy]` settings, which list the session settings that tell tenants apart."""

    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class GuardOptions:
    """The `[guard]` settings, which allow functions beyond the built-in list."""

    allow_functions: tuple[str, ...] = ()

    @property
    def functions(self) -> list[TableName]:
        """The schema and name of each. A `*` in a name stands for any characters."""
        for name in self.allow_functions:
            if not all(name.partition(".")):
                raise BadInput(
                    f'[guard] allow_functions: "{name}" has no schema',
                    hint=f'Write "public.{name}", or on MySQL its database in place of public.',
                )
            if name.lower().startswith("pg_catalog.") and "*" in name:
                raise BadInput(
                    f'[guard] allow_functions: "{name}" would match functions that write',
                    hint="Name each function of pg_catalog in full.",
                )
        return [TableName(*name.split(".", 1)) for name in self.allow_functions]


@dataclass(frozen=True)
class LimitOptions:
    """The `[limits]` settings, which bound time, size and rate."""

    question_characters: Count = 2000
    statement_timeout: Amount = 60
    lock_timeout: Amount = 5
    plan_cost: Amount = 100_000_000
    statement_bytes: Count = 1024 * 1024
    login_timeout: Amount = 30
    connections: Count = 5000
    questions_per_minute: Count = 600
    model_queue: Count = 100
    tokens_per_day: Count | None = None
    tokens_per_login_per_day: Count | None = None


@dataclass(frozen=True)
class AuditOptions:
    """The `[audit]` settings, which say how long records are kept and what tokens cost."""

    keep_days: Amount = 90
    prompt_price: Amount | None = None
    reply_price: Amount | None = None


@dataclass(frozen=True)
class PolicyOptions:
    """One `[[policy]]`: the tables, columns and rows that some logins may see."""

    users: tuple[str, ...] = ()
    tables: tuple[str, ...] | None = None
    hide: tuple[str, ...] = ()
    mask: Mapping[str, str] = field(default_factory=dict)
    rows: Mapping[str, str] = field(default_factory=dict)
    attributes: Attributes = field(default_factory=dict)
    roles: tuple[str, ...] = ()

    @property
    def protected_tables(self) -> set[str]:
        """The tables that have a rule, as the policy spells them."""
        return {*self.rows, *(column.rpartition(".")[0] for column in (*self.hide, *self.mask))}


def bare_name(pattern: str) -> str:
    """Returns a policy's table name in lower case, without its schema."""
    return pattern.lower().split(".", 1)[-1]


def possible_names(patterns: Iterable[str]) -> frozenset[str]:
    """Returns the table names that the patterns may match. A name can itself hold a dot."""
    return frozenset(name for pattern in patterns for name in (pattern.lower(), bare_name(pattern)))
