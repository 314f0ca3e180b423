"""Orders a knowledge file's terms and metrics by how near in meaning they are to a question."""

from collections.abc import Sequence

from cachetools import LRUCache

from nl2sql_catalog.index.semantic import EMBEDDING_BATCH, SemanticIndex
from nl2sql_catalog.store.index import Embedding
from nl2sql_catalog.words import overlap
from nl2sql_engine.knowledge.entries import KnowledgeEntry

MOST_COMPARED = 1000
LONGEST_TEXT = 400


class DefinitionSearch:
    """A search by embeddings, which are kept in memory. Without an embedder it goes by words."""

    def __init__(self) -> None:
        self._embeddings: LRUCache[str, Embedding] = LRUCache(10 * MOST_COMPARED)

    async def nearest(
        self, question: str, entries: Sequence[KnowledgeEntry], semantic: SemanticIndex
    ) -> dict[KnowledgeEntry, float]:
        """Returns entries with their similarity, up to 1, the most similar first."""
        by_words = {entry: overlap(question, _text(entry)) for entry in entries}
        compared = sorted(by_words, key=lambda entry: -by_words[entry])[:MOST_COMPARED]
        scores = {entry: by_words[entry] for entry in compared}
        texts = {text for entry in compared for text in (_names(entry), _text(entry))}
        if texts and await self._embed(sorted(texts), semantic):
            for asked in await semantic.embed([question]) or ():
                for entry in compared:
                    own = (self._embeddings[text] for text in (_names(entry), _text(entry)))
                    scores[entry] = max(float(asked @ embedding) for embedding in own)
        return dict(sorted(scores.items(), key=lambda item: -item[1]))

    async def _embed(self, texts: Sequence[str], semantic: SemanticIndex) -> bool:
        new = [text for text in texts if self._embeddings.get(text) is None]
        for start in range(0, len(new), EMBEDDING_BATCH):
            batch = new[start : start + EMBEDDING_BATCH]
            if not (embeddings := await semantic.embed(batch)):
                return False
            self._embeddings.update(zip(batch, embeddings, strict=True))
        return True


def _names(entry: KnowledgeEntry) -> str:
    return ", ".join([entry.name, *entry.synonyms])


def _text(entry: KnowledgeEntry) -> str:
    return f"{_names(entry)}: {entry.description}"[:LONGEST_TEXT]
