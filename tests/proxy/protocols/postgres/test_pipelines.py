"""In any stream of messages, a question behaves as its SQL would on a direct connection."""

import random

import pytest

from nl2sql_proxy.protocols.postgres import messages
from nl2sql_proxy.protocols.postgres.messages import FLUSH, SYNC
from tests.support.wire import Wire, extended

SQL = "SELECT n FROM notes UNION ALL SELECT id FROM books ORDER BY 1"
QUESTION = f"ASK 'echo {SQL}'"


def random_batch(dice, asked, numbers):
    """Messages that end in one ReadyForQuery, with `asked` wherever the question stands."""

    def plain(in_block=False):
        return dice.choice(
            [f"INSERT INTO notes VALUES ({next(numbers)})"] * 4
            + ["SAVEPOINT s", "ROLLBACK TO s", "COMMIT", "COMMIT AND CHAIN"][: 4 * in_block]
            + ["BEGIN", "SELECT 1 / 0", "INSERT INTO notes VALUES (0)", "SELECT repeat('x', 20000)"]
        )

    if dice.random() < 0.2:
        return messages.query(dice.choice([b"COMMIT", b"ROLLBACK"]))
    if dice.random() < 0.1:
        rows = messages.message(b"d", b"%d\n" % next(numbers)) + messages.message(b"c")
        return messages.query(b"COPY notes FROM STDIN") + rows
    if dice.random() < 0.25:
        choices = [asked, asked, plain(), plain(), "COMMIT"]
        return messages.query(";".join(dice.sample(choices, dice.randint(1, 4))).encode())
    parts = []
    for _ in range(dice.randint(1, 4)):
        name = b"s%d" % next(numbers)
        parts += dice.choice(
            [
                [extended(plain())],
                [extended("BEGIN"), extended(plain(in_block=True))],
                [extended(plain()), FLUSH],
                [extended(asked)],
                [messages.parse(name, asked.encode()), messages.describe(b"S", name), FLUSH],
                [extended(asked, name, name, 1), extended(plain()), messages.execute(name, 1)],
                [extended(asked, name), messages.close(b"P", b""), messages.close(b"S", name)],
                [messages.bind(b"", b"kept"), messages.execute(b"")],
                [messages.close(b"S", b"absent")],
            ]
        )
    return b"".join([*parts, SYNC])


def transcript(address, database, asked, seed):
    dice, numbers = random.Random(seed), iter(range(10, 10_000))
    stream = b"".join(random_batch(dice, asked, numbers) for _ in range(12))
    with Wire(address, database) as wire:
        wire.query("TRUNCATE notes")
        wire.send(messages.parse(b"kept", asked.encode()), SYNC)
        while stream:
            cut = dice.choice([1, 3, 40, 10_000])
            wire.send(stream[:cut])
            stream = stream[cut:]
        replies = wire.until(count=13) + wire.query("ROLLBACK")
        replies += wire.query("TABLE notes ORDER BY n")  # A vacuum may reorder them.
    return without_preamble_to_errors(replies)


def without_preamble_to_errors(replies):
    """In a failed transaction the server refuses a Parse; we refuse the step after it."""
    kept = []
    for reply in replies:
        if reply == "E 25P02" and kept[-1] == "1":
            kept.pop()
        kept.append(reply[:40])
    return kept


def test_random_pipelines_match_a_direct_connection(proxy, postgres, database):
    for seed in range(80):
        direct = transcript(postgres, database, SQL, seed)
        assert transcript(proxy, database, QUESTION, seed) == direct, f"seed {seed}"


@pytest.mark.parametrize("simple", [True, False])
def test_a_failed_question_rolls_back_its_implicit_transaction(proxy, database, simple):
    statements = ["INSERT INTO notes VALUES (1)", "ASK ''", "INSERT INTO notes VALUES (2)"]
    with Wire(proxy, database) as wire:
        if simple:
            wire.send(messages.query(";".join(statements).encode()))
        else:
            wire.send(*map(extended, statements), SYNC)
        assert wire.until()[-2:] == ["E 22023", "Z I"]
        assert "C SELECT 0" in wire.query("TABLE notes")


@pytest.mark.parametrize(
    "stream",
    [
        lambda asked: [
            extended(asked, rows=1),
            SYNC,
            messages.query(b"ALTER TABLE books ADD x int"),
        ],
        lambda asked: [
            extended(asked, rows=1),
            extended("ALTER TABLE books ADD x int"),
            SYNC,
            SYNC,
        ],
        lambda asked: [extended("COMMIT"), messages.query(asked.encode()), SYNC],
        lambda asked: [
            *map(extended, ["COMMIT", "INSERT INTO notes VALUES (1)", asked]),
            messages.query(b"SELECT 1 / 0"),
            SYNC,
        ],
        lambda asked: [
            messages.parse(b"", b"INSERT INTO notes VALUES (1)"),
            messages.query(asked.encode()),
            *[messages.bind(b"", b""), messages.execute(b""), SYNC],
        ],
    ],
)
def test_rare_sequences_match_a_direct_connection(proxy, postgres, database, stream):
    def replies(address, asked):
        with Wire(address, database) as wire:
            wire.query("BEGIN")
            wire.send(*stream(asked))
            return wire.until(count=2) + wire.query("ROLLBACK") + wire.query("TABLE notes")

    assert replies(proxy, QUESTION) == replies(postgres, SQL)


def test_a_pipeline_that_cannot_be_followed_ends_instead_of_hanging(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(extended("SELECT 1 / 0"), messages.query(b"SELECT 'ignored'"), SYNC)
        wire.until()
        wire.send(extended("SELECT 1 / 0"), extended(QUESTION), SYNC)
        assert wire.until()[-1] == "E 08P01"


def test_a_portal_ends_with_its_transaction(proxy, database):
    with Wire(proxy, database) as wire:
        wire.send(extended(QUESTION, portal=b"p", rows=1), SYNC, messages.execute(b"p"), SYNC)
        assert wire.until(count=2)[-4:] == ["s", "Z I", "E 34000", "Z I"]


def test_psycopg_pipeline(connection):
    with connection.pipeline():
        connection.execute("INSERT INTO notes VALUES (9)")
        answer = connection.execute(QUESTION)
        connection.execute("INSERT INTO notes VALUES (10)")
    assert answer.fetchall() == [(1,), (2,), (3,), (9,)]
    assert connection.execute("TABLE notes").fetchall() == [(9,), (10,)]
