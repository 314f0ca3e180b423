"""The English words that open a question without ASK."""

PLAIN = """what which who whose whom why list count find give tell compare are was were does did
    can total average please""".split()  # noqa: SIM905

WARY = {
    "how": r"""\s+(many|much|(?!(all|time|transaction|session|tables|create|columns|full)\b)
               \S+\s+[^\s;])""",
    "top": r"\s+\S+\s+[^\s;]",
    "is": r"\s+(?!not\b|null\b|distinct\b)\S+\s+[^\s;]",
    "where": r"(['\u2019]s|\s+(is|are|was|were|do|does|did|has|have|can|will))\s+[^\s;]",
    "when": r"(['\u2019]s|\s+(is|are|was|were|do|does|did|has|have|can|will))\s+[^\s;]",
    "show": r"\s+me\s+[^\s;]",
    "get": r"\s+me\s+[^\s;]",
    "explain": r"\s+why\s+\w+\s+\w",
}
"""Words that are one slip from SQL or begin one of its clauses, each with what must follow it."""
