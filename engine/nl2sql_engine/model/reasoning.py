"""Separates a model's reply from the reasoning that some models write before it."""

import re

_TAGS = "think|thinking|thought|reasoning|analysis|scratchpad"
_REASONING = re.compile(
    rf"^[ \t]*+<({_TAGS})>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE | re.MULTILINE
)


def without_reasoning(reply: str) -> str:
    """Removes what stands in tags such as `<think>`. Some templates leave out the opening one."""
    return _REASONING.sub("", reply).rpartition("</think>")[2]
