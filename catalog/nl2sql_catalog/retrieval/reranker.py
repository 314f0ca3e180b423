"""The second stage: picks tables one at a time, each for what it adds to those already picked.

A table's score is a weighted sum of signals. `python -m bench.retrieval --fit` finds the weights.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import numpy as np

from nl2sql_catalog.index.catalog import Catalog
from nl2sql_catalog.index.joins import KEY_WORDS
from nl2sql_catalog.index.terms import Scores
from nl2sql_catalog.retrieval.ranking import Evidence
from nl2sql_catalog.words import split_words

LEADERS, NEIGHBOURS_OF, MOST_CANDIDATES = 50, 8, 100
PICKS = 16
SHORT, LONG = 4, 20
"""Words in a question. A long one needs many joined tables."""
LATE = 6
"""By this pick a short question has its tables, so the list should try other readings of it."""
FADING = 0.7
"""How much less each later pick counts, when a table is judged by its ties to those picked."""
COPY_SIMILARITY = 0.7
LEAST_SATELLITES = 6
CLEAR_SCORE, CLEAR_SHARE, UNCLEAR_SHARE = 8, 0.85, 0.8

Signals = Mapping[str, Scores]


@cache
def fitted_weights() -> Mapping[str, float]:
    weights: dict[str, float] = json.loads((files(__package__) / "reranker.json").read_text())
    return weights


class Candidates:
    """The tables that the second stage chooses from: the first stage's best and their neighbours.

    Each array here is in the order of `tables`.
    """

    def __init__(self, catalog: Catalog, evidence: Evidence, ranked: Sequence[int]) -> None:
        near = set().union(*(catalog.neighbours[table] for table in ranked[:NEIGHBOURS_OF]))
        self.tables = [*ranked[:LEADERS], *(t for t in ranked[LEADERS:] if t in near)][
            :MOST_CANDIDATES
        ]
        self._catalog = catalog
        self._length = min(max(len(evidence.terms) - SHORT, 0) / (LONG - SHORT), 1)
        places = {table: place for place, table in enumerate(self.tables)}
        self._refers = np.zeros((len(places), len(places)), np.float32)
        for table, place in places.items():
            self._refers[place, [places[p] for p in catalog.parents[table] if p in places]] = 1
        self._joined = np.maximum(self._refers, self._refers.T)
        self._two_away = np.minimum(self._joined @ self._joined, 1)
        self._match_terms(evidence)
        self._compare_names()
        self._own = self._own_signals(evidence)

    def pick(
        self, weights: Mapping[str, float], penalties: Sequence[float] | float = 0
    ) -> list[tuple[int, float]]:
        """Returns positions in `tables`, best first, each with its score when it was picked."""
        picked: list[tuple[int, float]] = []
        centres = self._centres()
        for _ in range(min(PICKS, len(self.tables))):
            places = [place for place, _ in picked]
            scores = np.sum([weights[n] * s for n, s in self.signals(places).items()], axis=0)
            scores -= _matrix(penalties)
            scores[places] = -np.inf
            best = int(scores.argmax())
            # The first pick leads the prompt, and there a table goes before its satellites.
            picked.append((best if picked else centres.get(best, best), float(scores.max())))
        return picked

    def signals(self, picked: Sequence[int]) -> Signals:
        say = np.zeros(len(self.tables), np.float32)
        say[list(picked)] = FADING ** np.arange(len(picked))
        covered = (self._in_table * (say > 0)).max(axis=1, initial=0, keepdims=True)
        named = (self._in_name * (say > 0)).max(axis=1, initial=0, keepdims=True)
        apart = (
            np.outer(say, say) ** 0.5
            * (1 - self._joined)
            * (1 - np.eye(len(say), dtype=np.float32))
        )
        signals = {
            **self._own,
            "new words": self._rarity @ np.maximum(self._in_table - covered, 0),
            "new words in name": self._rarity @ np.maximum(self._in_name - named, 0),
            "parent of a pick": (self._refers.T * say).max(axis=1),
            "child of a pick": (self._refers * say).max(axis=1),
            "two joins from a pick": (self._two_away * say).max(axis=1),
            "bridge between picks": np.minimum(
                ((self._joined @ apart) * self._joined).sum(axis=1) / 2, 1
            ),
            "family of a pick": (self._family * say).max(axis=1),
            "like a pick": (self._similarity * (say > 0)).max(axis=1),
            "shares a key with a pick": (self._shares_key * say).max(axis=1),
            "picks nearby": np.log1p(np.maximum(self._joined, self._two_away) @ (say > 0)) / 2,
        }
        lateness = min(len(picked), LATE) / LATE * (1 - self._length)
        return (
            signals
            | {f"{name}, if long": self._length * signal for name, signal in signals.items()}
            | {f"{name}, if late": lateness * signal for name, signal in signals.items()}
        )

    def _centres(self) -> dict[int, int]:
        """Returns the central table of each satellite that the question does not single out.

        A satellite refers to its centre, and has the same words of the question in its name: among
        catalog_product_entity_int, _text and so on, "products" means their parent.
        """
        names = [self._catalog.terms.in_names[table] for table in self.tables]
        asked = [name & self._strength.keys() for name in names]
        satellites = defaultdict(list)
        for child, parent in zip(*self._refers.nonzero(), strict=True):
            if asked[parent] and asked[child] <= asked[parent]:
                satellites[int(parent)].append(int(child))
        return {
            child: parent
            for parent, children in sorted(satellites.items(), key=lambda item: len(item[1]))
            if sum(names[parent] < names[child] for child in children) >= LEAST_SATELLITES
            for child in children
        }

    def _match_terms(self, evidence: Evidence) -> None:
        """Works out how well each word of the question matches each table's name and columns."""
        terms = self._catalog.terms
        synonyms = evidence.semantic_scores.synonyms if evidence.semantic_scores else {}
        senses = [{**synonyms.get(term, {}), term: 1.0} for term in evidence.terms]
        self._strength = {s: max(own.get(s, 0) for own in senses) for own in senses for s in own}
        names = [terms.in_names[table] for table in self.tables]
        words = [terms.in_names[t].union(*terms.in_columns[t]) for t in self.tables]
        self._in_name, self._in_table = (
            _matrix(
                [
                    [max((v for s, v in own.items() if s in held), default=0) for held in holders]
                    for own in senses
                ]
            ).reshape(len(senses), len(self.tables))
            for holders in (names, words)
        )
        rarity = _matrix(
            [
                min(map(terms.rarity, own.keys() & terms.anywhere.keys() & {t}), default=0.6)
                for t, own in zip(evidence.terms, senses, strict=True)
            ]
        )
        self._rarity = rarity / max(float(rarity.sum()), 1) ** 0.5

    def _compare_names(self) -> None:
        tables = [self._catalog.tables[self._catalog.names[table]] for table in self.tables]
        numbers: dict[str, int] = {}
        held = [
            [numbers.setdefault(c.name.lower(), len(numbers)) for c in t.columns] for t in tables
        ]
        has = np.zeros((len(tables), len(numbers)), np.float32)
        for place, columns in enumerate(held):
            has[place, columns] = 1
        shared, sizes = has @ has.T, has.sum(axis=1)
        self._similarity = shared / np.maximum(sizes[:, None] + sizes - shared, 1)
        is_key = [not KEY_WORDS.isdisjoint(split_words(name)[1:]) for name in numbers]
        keys = has * is_key / np.maximum(has.sum(axis=0) - 1, 1) ** 0.25
        self._shares_key = np.minimum(keys @ keys.T, 1)
        words = [split_words(table.name.name) for table in tables]
        first = np.array([own[0] if own else "" for own in words])
        self._family = (first[:, None] == first).astype(np.float32)
        lengths = np.array([len(own) for own in words])
        # As orders_history is of orders.
        self._is_copy = ((self._similarity > COPY_SIMILARITY) & (lengths[:, None] > lengths)).any(
            axis=1
        )
        self._columns = np.log1p(sizes)

    def _own_signals(self, evidence: Evidence) -> Signals:
        terms, fused = self._catalog.terms, evidence.fused[self.tables]

        def found(words: set[str]) -> float:
            """The share of a name that the question says, by the rarity of its words."""
            said = sum(terms.rarity(w) * self._strength[w] for w in words if w in self._strength)
            return said and said / sum(map(terms.rarity, words))

        columns = [sorted(map(found, terms.in_columns[t]), reverse=True)[:3] for t in self.tables]
        around = self._joined + np.eye(len(fused), dtype=np.float32)
        wider = np.minimum(around + self._two_away, 1)
        return {
            "keywords": evidence.by_keyword[self.tables],
            "meaning": evidence.by_meaning[self.tables],
            "values": evidence.by_value[self.tables],
            "share of name said": _matrix([found(terms.in_names[t]) for t in self.tables]),
            "share of own name said": _matrix([found(terms.in_own_names[t]) for t in self.tables]),
            "words in name": self._rarity @ self._in_name,
            "words in table": self._rarity @ self._in_table,
            "columns said": _matrix([sum(share**2 for share in best) / 3 for best in columns]),
            "best neighbour": (self._joined * fused).max(axis=1),
            "words within one join": self._rarity @ (self._in_table[:, None] * around).max(axis=2),
            "words within two joins": self._rarity @ (self._in_table[:, None] * wider).max(axis=2),
            "joins": np.log1p(_matrix([len(self._catalog.neighbours[t]) for t in self.tables])) / 3,
            "columns": self._columns / 3,
            "copy": self._is_copy.astype(np.float32),
        }


def _matrix(rows: object) -> Scores:
    return np.array(rows, np.float32)


def admitted(picks: Sequence[tuple[int, float]]) -> int:
    """Returns how many picks come close to the winner's score. A clear winner admits fewer."""
    winner = picks[0][1]
    least = winner * (CLEAR_SHARE if winner > CLEAR_SCORE else UNCLEAR_SHARE)
    return next((n for n, (_, score) in enumerate(picks) if n and score < least), len(picks))
