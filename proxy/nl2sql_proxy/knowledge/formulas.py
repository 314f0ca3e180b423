"""Writes out the metrics that a metric's SQL names in braces."""

import re
from collections.abc import Mapping, Sequence

from nl2sql_catalog.errors import BadInput
from nl2sql_engine.databases.lexer import PLAIN_STRING, QUOTED_NAME
from nl2sql_engine.knowledge.entries import stemmed
from nl2sql_proxy.config.validation import unknown_name
from nl2sql_proxy.knowledge.entries import MetricEntry

LONGEST_SQL = 30_000
# Braces in a text or a comment are none of ours.
_PARTS = re.compile(
    rf"{PLAIN_STRING}|{QUOTED_NAME}|(?P<comment>--[^\n]*|/\*.*?\*/)|\{{(?P<name>[^{{}}'()]+)\}}",
    re.DOTALL,
)


def part_names(sql: str) -> list[str]:
    return [found["name"] for found in _PARTS.finditer(sql) if found["name"]]


class Formulas:
    """The metrics of one file, by which others may be defined."""

    def __init__(self, metrics: Sequence[MetricEntry]) -> None:
        self._metrics: Mapping[tuple[str, ...], MetricEntry] = {
            stemmed(metric.name): metric for metric in reversed(metrics)
        }

    def parts(self, metric: MetricEntry) -> list[MetricEntry]:
        return list(dict.fromkeys(map(self._named, part_names(metric.sql))))

    def written_out(self, metric: MetricEntry, within: Sequence[MetricEntry] = ()) -> str:
        if metric in within:
            circle = ", ".join(each.name for each in within)
            raise BadInput(f"these metrics build on themselves: {circle}", hint="Give one its SQL.")

        def replaced(found: re.Match[str]) -> str:
            if not found["name"]:
                return " " if found["comment"] and within else found[0]
            sql = self.written_out(self._named(found["name"]), [*within, metric])
            return f"({sql.strip().rstrip(';')})"

        if len(sql := _PARTS.sub(replaced, metric.sql)) > max(LONGEST_SQL, len(metric.sql)):
            raise BadInput("its SQL grows too long", hint="Build it on fewer metrics.")
        return sql

    def _named(self, name: str) -> MetricEntry:
        if metric := self._metrics.get(stemmed(name)):
            return metric
        known = [metric.name for metric in self._metrics.values()]
        raise unknown_name(f"there is no metric {{{name}}}", name, known)
