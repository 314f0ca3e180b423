"""Settings: defaults, overridden by nl2sql.toml, then by the environment, then by flags."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_type_hints

from nl2sql_catalog.options import EmbeddingOptions, IndexOptions, SourceOptions, StoreOptions
from nl2sql_engine.options import (
    AnswerOptions,
    AuditOptions,
    CacheOptions,
    GuardOptions,
    LimitOptions,
    ModelOptions,
    PlannerOptions,
    PolicyOptions,
    Share,
    TenancyOptions,
    possible_names,
)
from nl2sql_proxy.policy_settings import read_policies
from nl2sql_proxy.setting_values import checked, from_text, unknown_name
from nl2sql_proxy.toml_file import read_toml

DEFAULT_FILE = Path("nl2sql.toml")
PREFIX = "NL2SQL_"


@dataclass(frozen=True)
class ProxyOptions:
    listen: str = "127.0.0.1:6543"
    bare_questions: bool = True
    openers: tuple[str, ...] = ()
    allow_passwordless: bool = False
    read_only: bool = False
    drain_timeout: float = 30


@dataclass(frozen=True)
class TlsOptions:
    certificate: str = ""
    key: str = ""
    require: bool = False


@dataclass(frozen=True)
class SqliteOptions:
    users: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class HttpOptions:
    listen: str = ""
    tls: bool = True
    trusted_proxies: tuple[str, ...] = ()
    admins: tuple[str, ...] = ()
    sign_in_ttl: float = 8 * 3600
    failed_sign_ins: int = 10
    summaries: bool = False


@dataclass(frozen=True)
class LogOptions:
    format: Literal["text", "json"] = "text"


@dataclass(frozen=True)
class DriftOptions:
    enabled: bool = False
    share: Share = 0.1
    baseline: int = 100
    window: int = 30
    drop: Share = 0.1
    webhook: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Settings:
    proxy: ProxyOptions = field(default_factory=ProxyOptions)
    tls: TlsOptions = field(default_factory=TlsOptions)
    http: HttpOptions = field(default_factory=HttpOptions)
    sqlite: SqliteOptions = field(default_factory=SqliteOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    rewriter: ModelOptions = field(default_factory=ModelOptions)
    planner: PlannerOptions = field(default_factory=PlannerOptions)
    teacher: ModelOptions = field(default_factory=ModelOptions)
    judge: ModelOptions = field(default_factory=ModelOptions)
    answer: AnswerOptions = field(default_factory=AnswerOptions)
    cache: CacheOptions = field(default_factory=CacheOptions)
    limits: LimitOptions = field(default_factory=LimitOptions)
    guard: GuardOptions = field(default_factory=GuardOptions)
    tenancy: TenancyOptions = field(default_factory=TenancyOptions)
    source: SourceOptions = field(default_factory=SourceOptions)
    index: IndexOptions = field(default_factory=IndexOptions)
    embedding: EmbeddingOptions = field(default_factory=EmbeddingOptions)
    store: StoreOptions = field(default_factory=StoreOptions)
    audit: AuditOptions = field(default_factory=AuditOptions)
    log: LogOptions = field(default_factory=LogOptions)
    drift: DriftOptions = field(default_factory=DriftOptions)
    policy: tuple[PolicyOptions, ...] = ()

    @property
    def policy_tables(self) -> frozenset[str]:
        return possible_names(name for policy in self.policy for name in policy.protected_tables)

    @property
    def has_https(self) -> bool:
        return bool(self.tls.certificate and self.http.tls)

    def has_policy(self, login: str) -> bool:
        return any(login in policy.users for policy in self.policy)


SECTIONS = {name: kind for name, kind in get_type_hints(Settings).items() if name != "policy"}


def load_settings(file: Path | None, environment: Mapping[str, str] = os.environ) -> Settings:
    given: dict[str, dict[str, Any]] = {section: {} for section in SECTIONS}
    content = read_toml(file or DEFAULT_FILE)[1] if file or DEFAULT_FILE.exists() else {}
    policies = read_policies(content.pop("policy", []), f"{file or DEFAULT_FILE}")
    _apply_file(file or DEFAULT_FILE, content, given)
    _apply_environment(environment, given)
    return Settings(
        **{name: kind(**given[name]) for name, kind in SECTIONS.items()}, policy=policies
    )


def _apply_file(file: Path, content: dict[str, Any], given: dict[str, dict[str, Any]]) -> None:
    for section, keys in content.items():
        if section not in SECTIONS or not isinstance(keys, dict):
            raise unknown_name(
                f"{file}: {section} is not a [section]", section, _sections_and_keys()
            )
        kinds = get_type_hints(SECTIONS[section], include_extras=True)
        for key, value in keys.items():
            where = f"{file}: [{section}] {key}"
            if key not in kinds:
                raise unknown_name(f"{where} is not a setting", key, kinds)
            given[section][key] = checked(value, kinds[key], where)


def _sections_and_keys() -> list[str]:
    keys = [f"[{name}] {key}" for name, kind in SECTIONS.items() for key in get_type_hints(kind)]
    return [f"[{name}]" for name in SECTIONS] + ["[[policy]]"] + keys


def _is_slip(variable: str, known: Collection[str]) -> bool:
    return variable.startswith(PREFIX) and bool(get_close_matches(variable, known, cutoff=0.9))


def _apply_environment(environment: Mapping[str, str], given: dict[str, dict[str, Any]]) -> None:
    variables = {
        f"{PREFIX}{section}_{key}".upper(): (section, key, kind)
        for section, options in SECTIONS.items()
        for key, kind in get_type_hints(options, include_extras=True).items()
    }
    # Other names, such as those that Kubernetes sets for a service named nl2sql, are not ours.
    ours = tuple(f"{PREFIX}{section.upper()}_" for section in SECTIONS)
    for variable, text in environment.items():
        if variable in variables:
            section, key, kind = variables[variable]
            given[section][key] = checked(from_text(text, kind), kind, variable)
        elif (variable.startswith(ours) or _is_slip(variable, variables)) and not (
            "_PORT" in variable or "_SERVICE_" in variable
        ):
            raise unknown_name(f"{variable} is not a setting", variable, variables)
