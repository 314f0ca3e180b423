"""Words observations as facts for a prompt."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nl2sql_catalog.retrieval.supplement import OBSERVED
from nl2sql_catalog.retrieval.visibility import Visibility
from nl2sql_catalog.schema import Fact, Table
from nl2sql_engine.learning.constants import Codes
from nl2sql_engine.learning.observation import Kind, Observation, Observations

MOST_SHOWN = 8
"""The limit for the joins of one table, and that for its measures."""
LEAST_REPORTS_FOR_COLUMNS = 3


def visible(
    observations: Observations, table: Table, visibility: Visibility, *kinds: Kind
) -> list[Observation]:
    """Returns the observations of a table that the caller may be told of."""
    codes = Codes(visibility.catalog, visibility.personal)
    return [
        each
        for each in observations.of(table.name, *kinds)
        if visibility.allows(_fact([each], ""))
        if all(map(visibility.exists, each.finding.places))
        # A column may have been found personal since its codes were learnt.
        if all(map(codes.is_open, each.finding.all_codes))
    ]


def observed_facts(
    table: Table, observations: Observations, visibility: Visibility, ruled: Sequence[str]
) -> Iterator[Fact]:
    """Yields the most useful first. `ruled` are the columns whose codes a rule explains."""

    def of(*kinds: Kind) -> list[Observation]:
        return visible(observations, table, visibility, *kinds)

    for kind, opening in (("filter", "WHERE"), ("inherited filter", "through joins, WHERE")):
        by_evidence = defaultdict(list)
        for each in of("filter", "inherited filter"):
            if each.finding.kind == kind:
                by_evidence[each.evidence].append(each)
        for group in by_evidence.values():
            text = f"{opening} {' AND '.join(each.wording for each in group)}"
            yield _fact(group, text, is_essential=True)
    declared = {(key.columns, key.parent) for key in table.foreign_keys if not key.inferred}
    joins = [
        each
        for each in of("join")
        if not ((key := each.finding.key) and (key.columns, key.parent) in declared)
    ]
    yield from (_fact([each], f"JOIN ON {each.wording}") for each in joins[:MOST_SHOWN])
    telling = [e for e in of("measure") if e.finding.names or e.finding.filters or e.finding.date]
    for each in telling[:MOST_SHOWN]:
        yield _fact([each], _as_shown(each, visibility).wording)
    by_column = defaultdict(list)
    for each in of("label"):
        by_column[each.finding.names[0][1]].append(each)
    for column, group in by_column.items():
        if column not in ruled:
            pairs = (f"{e.finding.text.partition(' = ')[2]} = {e.finding.name!r}" for e in group)
            yield _fact(group, f"labels {', '.join(pairs)}", column=column)
    for read in observations.of(table.name, "read"):
        places = filter(visibility.exists, filter(visibility.may_read, read.finding.names))
        used = ", ".join(column for _, column in places)
        if read.reports >= LEAST_REPORTS_FOR_COLUMNS and used:
            yield Fact(table.name, "", f"observed in {read.evidence}: uses of {used}", OBSERVED)


def _as_shown(measure: Observation, visibility: Visibility) -> Observation:
    """Drops a measure's name if its author may see other rows, of which that name could tell."""
    if any(visibility.is_protected(table) for table, _ in measure.finding.places):
        return replace(measure, finding=replace(measure.finding, name=""))
    return measure


def _fact(
    group: Sequence[Observation], text: str, *, column: str = "", is_essential: bool = False
) -> Fact:
    findings = [each.finding for each in group]
    coded = tuple({table for finding in findings for table, _ in finding.all_codes})
    return Fact(
        findings[0].table,
        column,
        f"observed in {group[0].evidence}: {text}",
        OBSERVED,
        names=tuple(place for finding in findings for place in finding.places),
        rows_of=coded,
        is_essential=is_essential,
    )
