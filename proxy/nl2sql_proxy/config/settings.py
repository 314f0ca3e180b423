"""Settings: defaults, overridden by nl2sql.toml, then by the environment, then by flags."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal, get_type_hints

from nl2sql_catalog.options import (
    Amount,
    Count,
    EmbeddingOptions,
    IndexOptions,
    Share,
    SourceOptions,
    StoreOptions,
    Switch,
)
from nl2sql_engine.caller import Caller
from nl2sql_engine.databases.identity import Identity
from nl2sql_engine.options import (
    AnswerOptions,
    AuditOptions,
    CacheOptions,
    GuardOptions,
    LimitOptions,
    ModelOptions,
    PlannerOptions,
    PolicyOptions,
    TenancyOptions,
    possible_names,
)
from nl2sql_proxy.config.policy_settings import read_policies
from nl2sql_proxy.config.toml_file import read_toml
from nl2sql_proxy.config.validation import key_types, read_variable, unknown_name, validate

DEFAULT_FILE = Path("nl2sql.toml")
PREFIX = "NL2SQL_"


@dataclass(frozen=True)
class ProxyOptions:
    """The `[proxy]` settings, which say where the relay listens and what it takes as a question."""

    listen: str = "127.0.0.1:6543"
    bare_questions: Switch = True
    openers: tuple[str, ...] = ()
    allow_passwordless: Switch = False
    read_only: Switch = False
    drain_timeout: Amount = 30


@dataclass(frozen=True)
class TlsOptions:
    """The `[tls]` settings, which give the certificate that clients see."""

    certificate: str = ""
    key: str = ""
    require: Switch = False
    generate: Switch = True


@dataclass(frozen=True)
class SqliteOptions:
    """The `[sqlite]` settings, which list the users of a served file."""

    users: Mapping[str, str] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class HttpOptions:
    """The `[http]` settings, for the API and the console."""

    listen: str = ""
    tls: Switch = True
    trusted_proxies: tuple[str, ...] = ()
    admins: tuple[str, ...] = ()
    sign_in_ttl: Amount = 8 * 3600
    failed_sign_ins: Count = 10
    summaries: Switch = False


@dataclass(frozen=True)
class LogOptions:
    """The `[log]` settings."""

    format: Literal["text", "json"] = "text"


@dataclass(frozen=True)
class LearnOptions:
    """The `[learn]` settings."""

    traffic: Switch = False


@dataclass(frozen=True)
class DriftOptions:
    """The `[drift]` settings, for the watch on the quality of live answers."""

    enabled: Switch = False
    share: Share = 0.1
    baseline: Count = 100
    window: Count = 30
    drop: Share = 0.1
    webhook: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)


@dataclass(frozen=True)
class Settings:
    """All the settings, with one field for each section of the file."""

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
    learn: LearnOptions = field(default_factory=LearnOptions)
    fallback: ModelOptions = field(default_factory=ModelOptions)

    @property
    def policy_tables(self) -> frozenset[str]:
        return possible_names(name for policy in self.policy for name in policy.protected_tables)

    @property
    def has_https(self) -> bool:
        return bool(self.tls.certificate and self.http.tls)

    @property
    def policy_roles(self) -> list[str]:
        return [role for policy in self.policy for role in policy.roles]

    def has_policy(self, caller: Caller) -> bool:
        return Identity((caller.login,), caller.roles).policy(self.policy) is not None


SECTIONS = {name: kind for name, kind in get_type_hints(Settings).items() if name != "policy"}


def load_settings(file: Path | None, environment: Mapping[str, str] = os.environ) -> Settings:
    """Reads the given file, or else nl2sql.toml if there is one, and then the environment."""
    path = file or DEFAULT_FILE
    content = read_toml(path)[1] if file or path.exists() else {}
    policies = read_policies(content.pop("policy", []), str(path))
    settings = Settings(**_read_sections(path, content), policy=policies)
    return _with_environment(settings, environment)


def _read_sections(file: Path, content: Mapping[str, object]) -> dict[str, Any]:
    sections = {}
    for name, keys in content.items():
        if name not in SECTIONS or not isinstance(keys, dict):
            raise unknown_name(f"{file}: {name} is not a [section]", name, _sections_and_keys())
        sections[name] = validate(SECTIONS[name], keys, where=f"{file}: [{name}] ")
    return sections


def _sections_and_keys() -> list[str]:
    keys = [f"[{name}] {key}" for name, kind in SECTIONS.items() for key in get_type_hints(kind)]
    return [f"[{name}]" for name in SECTIONS] + ["[[policy]]"] + keys


def _is_misspelt(variable: str, known: Collection[str]) -> bool:
    return variable.startswith(PREFIX) and bool(get_close_matches(variable, known, cutoff=0.9))


def _with_environment(settings: Settings, environment: Mapping[str, str]) -> Settings:
    variables = {
        f"{PREFIX}{section}_{key}".upper(): (section, key, kind)
        for section, options in SECTIONS.items()
        for key, kind in key_types(options).items()
    }
    # Other names, such as those that Kubernetes sets for a service named nl2sql, are not ours.
    ours = tuple(f"{PREFIX}{section.upper()}_" for section in SECTIONS)
    for variable, text in environment.items():
        if variable in variables:
            section, key, kind = variables[variable]
            value = read_variable(variable, text, kind)
            changed = replace(getattr(settings, section), **{key: value})
            settings = replace(settings, **{section: changed})
        elif (variable.startswith(ours) or _is_misspelt(variable, variables)) and not (
            "_PORT" in variable or "_SERVICE_" in variable
        ):
            raise unknown_name(f"{variable} is not a setting", variable, variables)
    return settings
