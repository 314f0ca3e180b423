"""A whole result as CSV. It is spooled first, so that a late error never leaves half a file."""

import csv
import io
import tempfile
from collections.abc import Iterator
from typing import IO

from fastapi.responses import StreamingResponse

from nl2sql_catalog.errors import OverLimit
from nl2sql_engine.caller import Answer
from nl2sql_proxy.api.runner import Runner, read_cell
from nl2sql_proxy.api.spreadsheet import for_spreadsheet

MOST_CHARACTERS = 500_000_000
CHUNK_BYTES = 256 * 1024


async def as_csv(runner: Runner, answer: Answer) -> StreamingResponse:
    spool = tempfile.TemporaryFile()  # noqa: SIM115 (the response closes it)
    text = io.TextIOWrapper(spool, "utf-8-sig", newline="")  # Excel needs the mark.
    try:
        await _write(runner, answer, text)
        text.detach()
    except BaseException:
        spool.close()
        raise
    headers = {
        "content-length": str(spool.tell()),
        "content-disposition": 'attachment; filename="answer.csv"',
    }
    return StreamingResponse(_chunks(spool), media_type="text/csv", headers=headers)


async def _write(runner: Runner, answer: Answer, file: IO[str]) -> None:
    writer = csv.writer(file)
    async with runner.in_time(), runner.running(answer, as_json=True) as (columns, rows):
        try:
            size = writer.writerow(map(for_spreadsheet, columns))
            async for row in rows:
                cells = map(read_cell, row, columns)
                size += writer.writerow(for_spreadsheet(c, is_text=k == "text") for c, k in cells)
                if size > MOST_CHARACTERS:
                    raise _too_large("the result is over 500 MB")
            file.flush()
        except OSError as error:
            raise _too_large(f"the proxy cannot spool the result ({error.strerror})") from None


def _too_large(message: str) -> OverLimit:
    return OverLimit(message, hint="Use an SQL client, or nl2sql ask --format csv.")


def _chunks(spool: IO[bytes]) -> Iterator[bytes]:
    with spool:
        spool.seek(0)
        while chunk := spool.read(CHUNK_BYTES):
            yield chunk
