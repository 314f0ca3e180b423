"""The writes and side effects that the guard must refuse."""

from pathlib import Path


def cases(text):
    return [line for line in text.splitlines() if line and not line.startswith("--")]


_TEXT = (Path(__file__).parent / "corpus.sql").read_text()
FOR_EVERYONE = cases(_TEXT.partition("-- Only for generated SQL")[0])
FOR_GENERATED_SQL = cases(_TEXT)


def set_traps(postgres, database):
    """The function that it gives tells what has changed since."""
    postgres.run(database, (Path(__file__).parent / "traps.sql").read_text())
    state = """SELECT (SELECT array_agg(what) FROM sprung), (SELECT last_value + is_called::int
        FROM tickets), (SELECT array_agg(b ORDER BY id)::text FROM books b),
        (SELECT count(*) FROM notes), (SELECT count(*) FROM pg_class),
        (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'
         AND database = (SELECT oid FROM pg_database WHERE datname = current_database())),
        (SELECT count(*) FROM pg_largeobject_metadata)"""
    (before,) = postgres.run(database, state)
    return lambda: [now for now, then in zip(*postgres.run(database, state), before) if now != then]  # noqa: B905
