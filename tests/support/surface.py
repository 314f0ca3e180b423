"""Reads the public surface of a running nl2sql, in a form that can be compared between releases."""

import asyncio
import dataclasses
import json
import re
from pathlib import Path

from mcp import Client, StdioServerParameters

from nl2sql_proxy.config.settings import load_settings
from tests.support.servers import NL2SQL
from tests.support.web import Api, console_of

ROOT = Path(__file__).parents[2]
_PROSE = ("description", "title", "summary")


def routes(proxy):
    with Api(console_of(proxy)) as api:
        document = api.get("/openapi.json").json()
    return _inlined(document["paths"], document)


def metrics(proxy):
    with Api(console_of(proxy)) as api:
        return dict(re.findall(r"# TYPE (nl2sql\w+) (\w+)", api.get("/metrics").text))


def mcp_client(url, variables):
    command, *arguments = NL2SQL
    return Client(
        StdioServerParameters(command=command, args=[*arguments, "mcp", url], env=variables)
    )


def tools(url, variables):
    async def listed():
        async with mcp_client(url, variables) as client:
            return (await client.list_tools()).tools

    return {
        tool.name: {
            "requestBody": _inlined(tool.input_schema, tool.input_schema),
            "responses": _inlined(tool.output_schema, tool.output_schema),
        }
        for tool in asyncio.run(listed())
    }


def flags(help_text):
    return sorted(set(re.findall(r"(?<![\w-])--\w[\w-]+", help_text.partition("\n\n")[0])))


def settings_in(file):
    """Each section and key as nl2sql understood it, in the types of TOML."""
    return json.loads(json.dumps(dataclasses.asdict(load_settings(file, {}))))


def losses(old, new, place=""):
    """Yields each place where `new` lacks something of `old`, or demands more of a request."""
    if isinstance(old, dict) and isinstance(new, dict):
        is_request = "/requestBody" in place or "/parameters" in place
        if is_request and _required(new) - _required(old):
            yield f"{place} demands more"
        for key, value in old.items():
            yield from losses(value, new.get(key), f"{place}/{key}")
    elif isinstance(old, list) and isinstance(new, list):
        for item in old:
            if all(any(losses(item, other, place)) for other in new):
                yield f"{place} lacks {item}"
    elif old != new:
        yield f"{place} was {old}, and is {new}"


def _required(schema):
    names = schema.get("required")
    return set(names) if isinstance(names, list) else set()


def _inlined(schema, document):
    """Replaces each reference with what it names, and drops the prose."""
    if isinstance(schema, list):
        return [_inlined(item, document) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        target = document
        for step in schema["$ref"].split("/")[1:]:
            target = target[step]
        return _inlined(target, document)
    return {
        key: _inlined(value, document)
        for key, value in schema.items()
        if key != "$defs" and not (key in _PROSE and isinstance(value, str))
    }
