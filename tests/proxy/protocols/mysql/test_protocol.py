"""What only MySQL's protocol has."""

import struct
import threading

import pymysql
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.mysql import messages
from nl2sql_proxy.protocols.mysql.packets import Command, Framer, Packet, with_length
from nl2sql_proxy.protocols.mysql.prepared import Prepared
from nl2sql_proxy.protocols.mysql.replies import Replies
from nl2sql_proxy.statements.statement import Statement
from tests.support.cutter import Cutter
from tests.support.mysql import mysql_program
from tests.support.servers import PASSWORD, eventually
from tests.support.sites import ERRORS, MYSQL_MAKES, ask, fails_with, rows

MAKES = MYSQL_MAKES


@pytest.fixture
def session(library):
    with library.connect(max_allowed_packet=2**27, local_infile=True) as connection:
        yield connection


def exchange(session, *commands):
    """Pipelines raw commands, and gives each one's reply."""
    session._write_bytes(b"".join(Packet(0, command).encode() for command in commands))
    replies, found = Replies(), [[]]
    for command in commands:
        replies.expect(command[0])
    while replies.stage:
        body = session._read_bytes(int.from_bytes(session._read_bytes(4)[:3], "little"))
        found[-1].append(body)
        found += [[]] * replies.see(len(body), body)
    return found[:-1]


def test_the_sql_is_a_note_beside_the_servers_warnings(library, session):
    with session.cursor() as cursor:
        cursor.execute("ASK 'echo SELECT title + 0 FROM books WHERE id = 3'")
        assert cursor.warning_count == 2
    note, warning = session.show_warnings()
    assert note == ("Note", 1003, f"SELECT title + 0 FROM {library.name}.books WHERE id = 3")
    assert "Kokoro" in warning[2]
    rows(session, "SELECT id FROM books")
    assert session.show_warnings() == ()


@pytest.mark.parametrize("program", ["mariadb", "mysql"])
def test_the_terminal_clients(site, library, model, program):
    model.script("SELECT count(*) FROM books")
    typed = "how many books are there?;\nASK 'delete all books';"
    program = mysql_program("mysql") if program == "mysql" else None
    finished = site.address().cli(library.name, "--show-warnings", typed=typed, program=program)
    assert f"3\nNote (Code 1003): SELECT count(*) FROM {library.name}.books" in finished.stdout
    assert "ERROR 1792 (25006)" in finished.stderr
    assert "Hint: To change data" in finished.stderr


@pytest.mark.parametrize("size", [0xFFFFFF - 18, 0xFFFFFF - 4, 0xFFFFFF, 40_000_000])
def test_packets_over_16_megabytes(session, size):
    text = "x" * size
    assert rows(session, f"SELECT length('{text}')") == [(size,)]
    assert rows(session, f"SELECT repeat('x', {size})") == [(text,)]
    assert ask(session, f"SELECT repeat('x', {size}) AS big") == [(text,)]
    with fails_with("54000"):
        rows(session, f"ASK '{text}'")
    assert ask(session, "SELECT 1") == [(1,)]


def test_an_uploaded_file_is_never_a_question(library, session, tmp_path):
    library.run("CREATE TABLE lines_ (line text)")
    (tmp_path / "lines").write_text(("\x03ASK " + "x" * 16378 + "\n") * 300)  # One to a packet.
    rows(session, f"LOAD DATA LOCAL INFILE '{tmp_path}/lines' INTO TABLE lines_")
    assert ask(session, "SELECT count(*) FROM lines_") == [(300,)]


def test_plain_sql_is_answered_byte_for_byte(site, library, session):
    library.run("CREATE PROCEDURE twice() BEGIN SELECT 1; SELECT 'nl2sql(x)'; END")
    texts = ["CALL twice()", "SELEC 1", "SELECT 1; SELECT * FROM nowhere; SELECT 2", "# x\nDO 1"]
    texts += ["UPDATE books SET price = price /* ASK nl2sql('x') */", "SELECT row_count()"]
    commands = [Command.QUERY.of(text.encode()) for text in texts] + [Command.PING.of(), b"\x63"]
    with site.direct().connect(library.name) as direct:
        assert exchange(session, *commands) == exchange(direct, *commands)


def test_a_question_waits_its_turn_in_a_pipeline(session):
    texts = [
        b"INSERT INTO notes SELECT sleep(0.2)",
        b"ASK echo SELECT count(*) FROM notes",
        b"DO 1",
    ]
    _, answer, last = exchange(session, *map(Command.QUERY.of, texts))
    assert (answer[-2], last[0][0]) == (b"\x011", 0)


def test_a_prepared_question_takes_parameters_and_gives_binary_rows(session):
    sql = b"SELECT id FROM nl2sql_ask(?) q WHERE id > ?"
    ((head, *_),) = exchange(session, Command.PREPARE.of(sql))
    run, types = Command.EXECUTE.of(head[1:5], b"\1\1\0\0\0\0"), b"\1\xfd\0\3\0"
    question = with_length(b"echo SELECT id FROM books ORDER BY id")
    ahead = Command.SEND_LONG_DATA.of(head[1:5], b"\0\0", question[1:])
    for commands, expected in [
        ([run + types + question + struct.pack("<i", 2)], [3]),
        ([run + b"\0" + question + struct.pack("<i", 1)], [2, 3]),  # The types are sent once.
        ([ahead, run + b"\0" + struct.pack("<i", 2)], [3]),
    ]:
        (reply,) = exchange(session, *commands)
        assert reply[3:-1] == [b"\0\0" + struct.pack("<i", id) for id in expected]
    exchange(session, Command.CLOSE.of(head[1:5]))
    assert exchange(session, run + b"\0")[0][0][0] == 0xFF


@pytest.mark.parametrize("setup", ["BEGIN", "SET autocommit = 0", "XA START 'x'"])
def test_an_open_transaction_is_neither_committed_nor_lost(library, session, setup):
    rows(session, setup)
    rows(session, "INSERT INTO notes VALUES (1)")
    for sql in ("DROP TABLE notes", "SELECT nothing_like_it", "SELECT (SELECT id FROM books)"):
        with pytest.raises(ERRORS):
            ask(session, sql)
    assert ask(session, "SELECT n FROM notes") == [(1,)]
    assert library.run("SELECT n FROM notes") == []
    rows(session, "INSERT INTO notes VALUES (2)")
    for end in ["XA END 'x'", "XA COMMIT 'x' ONE PHASE"] if "XA" in setup else ["COMMIT"]:
        rows(session, end)
    assert library.run("SELECT n FROM notes") == [(1,), (2,)]


@pytest.mark.parametrize("autocommit", [0, 1])
def test_the_session_is_left_as_it_was(session, autocommit):
    rows(session, f"SET autocommit = {autocommit}, completion_type = 'CHAIN'")
    rows(session, "LOCK TABLES notes WRITE, books READ")
    variables = "SHOW SESSION VARIABLES WHERE variable_name REGEXP 'read_only|time$|timeout|concat'"
    before = rows(session, variables)
    rows(session, "SET sql_select_limit = 1")
    assert ask(session, "SELECT count(*) FROM books") == [(3,)]
    rows(session, "SET sql_select_limit = DEFAULT")
    assert rows(session, variables) == before
    rows(session, "INSERT INTO notes VALUES (1)")
    with pytest.raises(ERRORS, match="not locked"):
        rows(session, "SELECT * FROM authors")


def test_no_transaction_is_held_and_nothing_idles_out_while_the_model_works(
    library, session, model
):
    rows(session, "SET wait_timeout = 1, autocommit = 0")
    held, open_transactions = model.hold("SELECT count(*) FROM books"), []

    def release_late():
        held.arrived.wait(60)
        held.hung_up.wait(1.5)
        open_transactions.extend(library.run("SELECT * FROM information_schema.innodb_trx"))
        held.release.set()

    threading.Thread(target=release_late).start()
    assert rows(session, "ASK 'how many books are by kokoro'") == [(3,)]
    assert open_transactions == []
    assert not session.server_status & 1


def test_a_pin_means_the_same_under_every_sql_mode(session, model):
    model.script(
        r"""SELECT concat("it's"), 'a\\b', length('\n'), group_concat(space(900)) FROM books"""
    )
    for mode in ("", "ANSI_QUOTES,NO_BACKSLASH_ESCAPES", "ANSI"):
        rows(session, f"SET sql_mode = '{mode}'")
        ((*values, joined),) = rows(session, "SELECT * FROM nl2sql_ask(%s)", ["a \\' b"])
        assert (values, len(joined)) == (["it's", "a\\b", 1], 2702)
    assert len(model.prompts) == 1


def test_a_costly_plan_is_refused(library, session):
    library.run(
        "INSERT INTO notes WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n "
        "WHERE i < 900) SELECT i FROM n; ANALYZE TABLE notes"
    )
    with fails_with("54000", "cost"):
        ask(session, "SELECT max(a.n + b.n + c.n + d.n) FROM notes a, notes b, notes c, notes d")


def test_questions_follow_the_current_database(site, library, session):
    with site.library() as other:
        other.run("DELETE FROM books")
        session.select_db(other.name)
        assert ask(session, "SELECT count(*) FROM books") == [(0,)]
        rows(session, f"USE {library.name}")
        exchange(session, Command.RESET_CONNECTION.of())
        assert ask(session, "SELECT count(*) FROM books") == [(3,)]


def change_user(session, user, database):
    session.user, session.password = user.encode(), PASSWORD.encode()
    # With no known plugin named, the server answers with a switch to the account's own.
    command = Command.CHANGE_USER.of(
        user.encode(), b"\0\0", database.encode(), b"\0\x2d\0", b"none\0\0"
    )
    session._write_bytes(Packet(0, command).encode())
    session._next_seq_id = 1
    switch = session._read_packet()
    switch.read_uint8()
    plugin = switch.read_string()
    session._process_auth(plugin, switch)


def test_a_policy_follows_the_account(site, library, tmp_path):
    (tmp_path / "nl2sql.toml").write_text('[[policy]]\nusers = ["alice"]\nrows.books = "id = 1"')
    with site.start_proxy("--config", tmp_path / "nl2sql.toml") as proxy:
        with library.connect("bob", proxy) as session:
            assert ask(session, "SELECT count(*) FROM books") == [(3,)]
            for user, count in [("alice", 1), ("bob", 3)]:
                change_user(session, user, library.name)
                assert rows(session, "SELECT count(*) FROM books") == [(count,)]
                assert ask(session, "SELECT count(*) FROM books") == [(count,)]
        with library.connect("'alice'", proxy) as session:  # The server drops the quotes.
            assert rows(session, "SELECT count(*) FROM books") == [(1,)]
            assert exchange(session, Command.FIELD_LIST.of(b"books\0"))[0][0][0] == 0xFF


def test_tenants_of_one_login_stay_apart(site, library, model):
    library.run(
        """CREATE FUNCTION tenant() RETURNS int DETERMINISTIC RETURN @tenant;
        CREATE VIEW mine AS SELECT title FROM books WHERE id = tenant()"""
    )
    model.script("SELECT count(*) FROM mine")
    for tenant in (3, 1):
        with library.connect() as session:
            rows(session, f"SET @tenant = {tenant}")
            rows(session, "ASK 'how many are called kokoro'")
    assert ["mine.title = 'Kokoro'" in prompt for prompt in model.prompts] == [True, False]


@pytest.mark.parametrize("direction", ["up", "down"])
def test_a_cut_at_each_packet_of_a_question(site, library, model, direction):
    count = "SELECT count(*) FROM information_schema.processlist WHERE user = 'alice'"
    with (
        Cutter(site.server.port, Framer, "next_packet") as cutter,
        site.start_proxy(url=site.url().replace(str(site.server.port), str(cutter.port))) as proxy,
    ):
        with library.connect("alice", proxy) as session:
            ask(session, "SELECT id FROM books")
        for packets in range(0, 1000, 1 if direction == "up" else 7):
            with library.connect("alice", proxy) as session:
                cutter.arm(direction, packets)
                try:
                    assert ask(session, "SELECT id FROM books") == [(1,), (2,), (3,)]
                    break
                except pymysql.OperationalError:
                    continue
        assert 3 < packets < 990
        eventually(lambda: library.run(count) == [(0,)])
    assert "Traceback" not in proxy.log


@given(st.lists(st.binary(max_size=40), max_size=5), st.integers(1, 9))
def test_framing_at_every_split(bodies, step):
    stream = b"".join(Packet(number, body).encode() for number, body in enumerate(bodies))
    framer, found = Framer(max_frame_bytes=100), []
    for start in range(0, len(stream), step):
        framer.feed(stream[start : start + step])
        found += iter(framer.next_packet, None)
    assert [(packet.number, packet.body) for packet in found] == list(enumerate(bodies))


@given(st.binary(max_size=40), st.integers(0, 9))
def test_decoders_fail_only_with_protocol_errors(body, count):
    for decode in (Prepared(Statement(()), count).bind, messages.read_row, messages.column_name):
        try:
            decode(body)
        except ProtocolError as error:
            assert error.sqlstate == "08P01"


def test_what_a_policy_login_may_set_and_show(site, library, tmp_path):
    policy = 'rows.books = "NOT id < 3"\nhide = ["books.price"]'
    (tmp_path / "nl2sql.toml").write_text(f'[[policy]]\nusers = ["alice"]\n{policy}')
    library.run("ALTER TABLE books MODIFY id int AUTO_INCREMENT")
    with (
        site.start_proxy("--config", tmp_path / "nl2sql.toml") as proxy,
        library.connect("alice", proxy) as session,
    ):
        for setting, reset in [
            ("sql_mode = 'HIGH_NOT_PRECEDENCE'", "sql_mode = DEFAULT"),
            ("NAMES swe7", "NAMES utf8mb4"),
        ]:
            rows(session, f"SET {setting}")
            with fails_with("0A000"):
                rows(session, "SELECT id FROM books")
            rows(session, f"SET {reset}")
            assert rows(session, "SELECT id, 0b1 + 0 FROM books") == [(3, 1)]
        ((_, definition),) = rows(session, "SHOW CREATE TABLE books")
        assert "`title`" in definition
        assert "price" not in definition
        assert "AUTO_INCREMENT=" not in definition
