"""Samples several queries, and takes the result that most of them give."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from nl2sql_catalog.errors import NotReadOnly, Unanswerable
from nl2sql_engine.generation import confidence
from nl2sql_engine.generation.draft import Draft, RejectedSql
from nl2sql_engine.generation.task import Task

SAMPLES = 3
WEIGHT_OF_A_BLANK = 0.6  # Many wrong queries find nothing, but two such outvote one that differs.


async def vote(task: Task, first: Draft | None, samples: int, guidance: str = "") -> Draft | None:
    """Returns the draft that most samples agree with. `first` counts as one, and wins a tie."""
    camps: dict[object, list[Draft]] = defaultdict(list)
    votes: dict[object, float] = defaultdict(float)

    async def count(draft: Draft | None) -> None:
        if draft and not (trial := await task.trial(draft)).failure:
            if first and await task.evades_blank(first, draft):
                return
            result = draft.checked.sql if trial.rows is None else trial.result or ()
            camps[result].append(draft)
            votes[result] += WEIGHT_OF_A_BLANK if trial.is_blank else 1

    await count(first)
    cast = 1
    with task.budget.extra():
        while cast < samples and not _is_decided(list(votes.values()), samples - cast):
            await count(await sample(task, guidance, cast))
            cast += 1
    if not votes:
        return None
    winners = camps[max(votes, key=votes.__getitem__)]
    task.note(f"{len(winners)} of {cast} samples agree")
    others = cast - len(winners)
    return winners[0].weighed(confidence.AGREEMENT ** (len(winners) - 1 - others))


async def sample(task: Task, guidance: str, number: int) -> Draft | None:
    """Returns the sample of this number, or None if it is unusable. Each is drawn only once."""
    request = replace(task.prompts.sql_request(guidance), sample=number)
    if request not in task.samples:
        try:
            task.samples[request] = await task.write(request)
        except (RejectedSql, NotReadOnly, Unanswerable):
            task.samples[request] = None
    return task.samples[request]


def _is_decided(votes: Sequence[float], left: int) -> bool:
    leader, second, *_ = sorted([*votes, 0, 0], reverse=True)
    return leader >= second + left
