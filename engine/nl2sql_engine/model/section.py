"""Several sections of the settings take the keys of [model], and an error must name its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from nl2sql_catalog.errors import Nl2sqlError
from nl2sql_engine.model.base import Model, Reply, Report, Request


@contextmanager
def errors_of(section: str) -> Iterator[None]:
    try:
        yield
    except Nl2sqlError as error:
        error.message, error.hint = (
            text.replace("[model]", f"[{section}]") for text in (error.message, error.hint)
        )
        raise


class ModelOfSection:
    def __init__(self, model: Model, section: str) -> None:
        self.schema_tokens, self.is_small = model.schema_tokens, model.is_small
        self._model, self._section = model, section

    def __str__(self) -> str:
        return str(self._model)

    async def prepare(self) -> None:
        with errors_of(self._section):
            await self._model.prepare()

    async def complete(self, request: Request, report: Report) -> Reply:
        with errors_of(self._section):
            return await self._model.complete(request, report)

    async def close(self) -> None:
        await self._model.close()
