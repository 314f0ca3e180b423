"""The catalog's sections of the settings file. docs/settings.md explains each key."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class SourceOptions:
    name: str = "default"


@dataclass(frozen=True)
class StoreOptions:
    url: str = field(default="", repr=False)
    programs: str = ""


@dataclass(frozen=True)
class IndexOptions:
    values: bool = True
    resample_after: float = 3600


@dataclass(frozen=True)
class EmbeddingOptions:
    url: str = ""
    name: str = "Xenova/all-MiniLM-L6-v2"
    api_key: str = field(default="", repr=False)
