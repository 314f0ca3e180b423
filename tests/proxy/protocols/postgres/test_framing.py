import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nl2sql_proxy.protocols.common.buffer import ProtocolError
from nl2sql_proxy.protocols.postgres import fast_path, messages
from nl2sql_proxy.protocols.postgres.framing import Frame, Framer
from nl2sql_proxy.statements.bare_questions import BareQuestions
from nl2sql_proxy.statements.recognise import Recogniser

frames = st.lists(
    st.builds(Frame, st.sampled_from([b"D", b"Q", b"Z"]), st.binary(max_size=40), st.just(0))
)


def chunks(stream, sizes):
    for size in [*sizes, len(stream)]:
        yield stream[:size]
        stream = stream[size:]


@given(frames, st.lists(st.integers(0, 20)))
def test_any_split_gives_the_same_frames(sent, sizes):
    framer, received = Framer(max_frame_bytes=100), []
    for chunk in chunks(b"".join(frame.encode() for frame in sent), sizes):
        framer.feed(chunk)
        received += iter(framer.next_frame, None)
    assert received == sent


@given(frames, st.lists(st.integers(0, 20)))
def test_runs_and_oversized_frames_lose_no_byte(sent, sizes):
    stream = b"".join(frame.encode() for frame in sent)
    framer, relayed, looked_at = Framer(max_frame_bytes=10), b"", []
    for chunk in chunks(stream, sizes):
        framer.feed(chunk)
        relayed += framer.next_run(b"D")
        while frame := framer.next_frame():
            looked_at.append(frame.tag)
            relayed += frame.encode() + framer.next_run(b"D")
    assert relayed == stream
    assert looked_at == [frame.tag for frame in sent if frame.tag != b"D"]


@pytest.mark.parametrize("length", [-1, 0, 3])
def test_a_bad_length_is_refused_at_the_header(length):
    framer = Framer(max_frame_bytes=100)
    framer.feed(b"Q" + length.to_bytes(4, signed=True))
    with pytest.raises(ProtocolError):
        framer.next_frame()


@given(st.binary(max_size=30), st.lists(st.none() | st.binary(max_size=5), max_size=4))
def test_bind_is_read_whole_or_refused(noise, values):
    for read in (messages.read_parse_types, messages.read_execute, messages.read_shape):
        with contextlib.suppress(ProtocolError):
            read(noise)
    cells = [b"\xff" * 4 if v is None else len(v).to_bytes(4) + v for v in values]
    body = b"portal\0name\0\0\0" + len(values).to_bytes(2) + b"".join(cells) + bytes(2)
    assert messages.read_bind(body).values == values
    for cut in range(len(body)):
        with pytest.raises(ProtocolError):
            messages.read_bind(body[:cut])


SQL_BITS = ["select ", "with", " ", ";", "2", "S", "nl2sql('x')", "NL2SQL(", "ask x", "x" * 250]
texts = st.lists(st.sampled_from(SQL_BITS), max_size=4).map(lambda bits: "".join(bits).encode())
requests = st.one_of(
    texts.map(lambda text: messages.query(b"select " + text)),
    texts.map(lambda text: messages.parse(b"select", text)),
    st.sampled_from([messages.bind(b"", b""), messages.execute(b""), messages.SYNC]),
)


def fits(layouts, chunk):
    layout = layouts.get(len(chunk))
    return bool(layout and layout.read_headers(chunk) == layout.headers)


@settings(max_examples=1000)
@given(st.lists(requests, max_size=3), st.sampled_from([b"", messages.SYNC]))
def test_the_shortcut_takes_only_one_whole_request_without_a_question(parts, ending):
    chunk = b"".join(parts) + ending
    fast_path.learn_request(chunk)
    if not fits(fast_path.REQUESTS, chunk):
        return
    if fast_path.REQUESTS[len(chunk)].has_sql and not fast_path.has_plain_sql(chunk):
        return
    framer = Framer(max_frame_bytes=10_000)
    framer.feed(chunk)
    received = list(iter(framer.next_frame, None))
    assert [frame.tag in b"QS" for frame in received] == [False] * (len(received) - 1) + [True]
    for frame in received:
        text = frame.body.partition(b"\0")[2] if frame.tag == b"P" else frame.body
        assert not Recogniser(BareQuestions()).is_suspect(text)


def test_a_reply_fits_only_if_every_header_and_the_status_do():
    row, ready = messages.message(b"D", b"abcdef"), messages.ready(b"I")
    fast_path.learn_reply(row + ready)
    known = fast_path.REPLIES[b"I"]
    assert fits(known, messages.message(b"D", b"uvwxyz") + ready)
    assert not fits(known, row + messages.ready(b"T"))
    assert not fits(known, messages.message(b"E", b"abcdef") + ready)
    assert not fits(known, messages.message(b"D", b"abcdef" + ready))
