"""The engine's sections of the settings file. docs/settings.md explains each key."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class ModelOptions:
    url: str = field(default="", repr=False)
    name: str = ""
    api_key: str = field(default="", repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    max_tokens: int | None = None
    threads: int | None = None


@dataclass(frozen=True)
class AnswerOptions:
    strategy: Literal["direct"] = "direct"
    timeout: float = 300
    attempts: int = 3
    schema_tokens: int | None = None


@dataclass(frozen=True)
class TenancyOptions:
    settings: tuple[str, ...] = ()


@dataclass(frozen=True)
class GuardOptions:
    allow_functions: tuple[str, ...] = ()


@dataclass(frozen=True)
class LimitOptions:
    question_characters: int = 2000
    statement_timeout: float = 60
    lock_timeout: float = 5
    plan_cost: float = 100_000_000
    statement_bytes: int = 1024 * 1024
    login_timeout: float = 30
