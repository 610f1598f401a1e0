import json
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from kernodeck._supervise.channel import KEPT_HEAD, KEPT_TAIL, MAX_MESSAGE, Decoder

MARKER = "@kernodeck-0123456789abcdef@"
values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.text(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)
messages = st.dictionaries(st.text(), values, max_size=3)
half_markers = st.integers(0, len(MARKER) - 1).map(lambda n: MARKER[:n].encode())
noise = st.binary(max_size=60) | half_markers | st.just(b'{"event": "done"}\n')


def frame(message, prefix=b"", ending=b"\n"):
    return b"\n" + prefix + MARKER.encode() + json.dumps(message).encode() + ending


def feed(decoder, data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [m for a, b in pairwise(edges) for m in decoder.feed(data[a:b])]


@given(
    st.lists(st.tuples(noise, messages)),
    st.sampled_from([b"", b"0: ", b"gpu7: \xff"]),
    st.sampled_from([b"\n", b"\r\n"]),
    st.lists(st.integers(0, 10_000)),
)
def test_messages_survive_any_noise_and_any_cuts(parts, prefix, ending, cuts):
    data = b"".join(junk + frame(message, prefix, ending) for junk, message in parts)
    assert feed(Decoder(MARKER), data, cuts) == [message for _, message in parts]


@given(st.lists(noise | st.just(MARKER.encode())), messages, st.lists(st.integers(0, 10_000)))
def test_broken_frames_do_not_spoil_the_next(junk, message, cuts):
    assert feed(Decoder(MARKER), b"".join(junk) + frame(message), cuts)[-1] == message


@given(st.text(max_size=200), st.lists(st.integers(0, 1000)))
def test_noise_is_kept_as_it_came(text, cuts):
    decoder = Decoder(MARKER)
    assert feed(decoder, text.encode(), cuts) == []
    assert decoder.noise == text


def test_what_json_writes_and_orjson_refuses_is_dropped():
    data = frame({"loss": float("nan")}) + frame({"path": "\ud800"}) + frame([1]) + frame({"a": 1})
    assert Decoder(MARKER).feed(data) == [{"a": 1}]


def test_an_endless_message_takes_bounded_memory():
    decoder = Decoder(MARKER)
    decoder.feed(b"first words " + MARKER.encode())
    for _ in range(100):
        decoder.feed(b"x" * 65536)
        assert len(decoder._pending) <= MAX_MESSAGE + 65536
    assert decoder.feed(b" last words" + frame({"a": 1})) == [{"a": 1}]
    assert decoder.noise.startswith("first words")
    assert decoder.noise.endswith("last words")
    assert len(decoder.noise) <= KEPT_HEAD + KEPT_TAIL
