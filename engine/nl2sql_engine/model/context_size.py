"""Measures how long a prompt a model reads whole, since an endpoint does not tell."""

from itertools import cycle, islice

from nl2sql_engine.model.base import Model, PromptTooLong, ReplyTooLong, Request

HALVINGS = 4
_WORDS = ("one", "two", "three", "four", "five", "six", "seven")  # Each is one token.


async def usable_context(model: Model, wanted: int) -> int:
    """Returns `wanted` if the model reads that many tokens, and otherwise about the most."""
    if await _fits(model, wanted):
        return wanted
    fitting, too_long = 0, wanted
    for _ in range(HALVINGS):
        middle = (fitting + too_long) // 2
        if await _fits(model, middle):
            fitting = middle
        else:
            too_long = middle
    return fitting


async def _fits(model: Model, tokens: int) -> bool:
    filler = " ".join(islice(cycle(_WORDS), tokens))
    try:
        await model.complete(Request(f"{filler}\n\nReply with only: OK"), lambda activity: None)
    except PromptTooLong:
        return False
    except ReplyTooLong:
        pass
    return True
