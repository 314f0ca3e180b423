"""Reads the YAML and JSON files of other tools into typed records."""

import json
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from nl2sql_catalog.errors import BadInput
from nl2sql_lab.evaluation.records import read_text


class Spec(BaseModel):
    """A record of another tool. Unknown keys are ignored, since each version adds some."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if isinstance(given, str):  # A reference may be just a name.
            return {"name": given}
        if isinstance(given, dict):
            return {str(key): value for key, value in given.items() if value is not None}
        return given


S = TypeVar("S", bound=Spec)


def load(file: Path) -> dict[str, Any]:
    text, is_json = read_text(file), file.suffix.lower() == ".json"
    try:
        content = json.loads(text) if is_json else yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        reason = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
        message = f"{file} is not valid {'JSON' if is_json else 'YAML'}: {reason[:300]}"
        raise BadInput(message, hint="Correct it.") from None
    if not isinstance(content, dict | None):
        raise BadInput(f"{file} has no keys at its top", hint="Give a dbt or an Ossie file.")
    return content or {}


def as_spec(kind: type[S], content: object, file: Path) -> S:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise BadInput(f"{file}: {place}: {problem['msg']}", hint="Correct it.") from None
