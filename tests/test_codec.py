import contextlib

import msgpack
import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from support import ROOT

from lipbus.protocol import messages
from lipbus.protocol.codec import decode, encode
from lipbus.protocol.errors import MalformedFrameError

vectors = arrays(np.float32, st.integers(1, 40), elements=st.floats(-1e6, 1e6, width=32))
envelope = {
    "stream": st.text(),
    "sequence": st.integers(0, 2**62),
    "time_ns": st.integers(-(2**62), 2**62),
}
any_message = st.one_of(
    st.builds(messages.Sound, samples=vectors, rate=st.integers(4000, 96000), **envelope),
    st.builds(
        messages.Picture, pixels=arrays(np.uint8, array_shapes(min_dims=2, max_dims=2)), **envelope
    ),
    st.builds(
        messages.Likelihoods,
        scores=st.none() | vectors,
        audio_weight=st.floats(0, 1),
        motion=st.none() | st.floats(0, 9),
        **envelope,
    ),
    st.builds(messages.End, error=st.text(), **envelope),
)
any_value = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text()
    | st.binary(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(), inner, max_size=3),
)


def sound_frame(**changes):
    fields = {
        "type": "sound",
        "version": 1,
        "stream": "s",
        "sequence": 0,
        "time_ns": 5,
        "rate": 8000,
    }
    return msgpack.packb(fields | {"samples": ["float32", [1], b"\x00\x00\x80\x3f"]} | changes)


@given(any_message)
def test_every_field_survives_the_round_trip(message):
    decoded = decode(encode(message))
    assert type(decoded) is type(message)
    for name in message.__struct_fields__:
        np.testing.assert_equal(getattr(decoded, name), getattr(message, name))


@given(any_message)
def test_another_msgpack_library_reads_the_documented_form(message):
    fields = msgpack.unpackb(encode(message))
    assert (fields["type"], fields["version"]) == (type(message).__name__.lower(), 1)
    for name, (element, _) in message.arrays.items():
        if (array := getattr(message, name)) is not None:
            assert fields[name] == [element, list(array.shape), array.tobytes()]


def test_a_frame_written_from_the_docs_is_read():
    assert decode(sound_frame(new_field=1)).samples.tolist() == [1.0]


@pytest.mark.parametrize(
    "changes",
    [
        {"version": 2},
        {"type": "smell"},
        {"rate": 0},
        {"samples": ["float32", [2], b"1234"]},
        {"samples": ["object", [1], b"12345678"]},
        {"samples": ["uint8", [1], b"1"]},
        {"samples": ["float32", [1, 1], b"1234"]},
        {"samples": ["float32", [-1], b"1234"]},
        {"samples": ["float32", [1], np.float32("nan").tobytes()]},
        {"samples": ["float32", [2**63], b"1234"]},
    ],
)
def test_a_bad_frame_is_refused(changes):
    with pytest.raises(MalformedFrameError):
        decode(sound_frame(**changes))


@given(any_message, st.data())
def test_a_changed_field_is_refused_or_read_but_never_crashes(message, data):
    fields = msgpack.unpackb(encode(message))
    fields[data.draw(st.sampled_from(sorted(fields)))] = data.draw(any_value)
    with contextlib.suppress(MalformedFrameError):
        assert isinstance(decode(msgpack.packb(fields)), messages.Message)


@given(any_message, st.data())
def test_a_frame_cut_short_is_refused(message, data):
    frame = encode(message)
    with pytest.raises(MalformedFrameError):
        decode(frame[: data.draw(st.integers(0, len(frame) - 1))])


def test_the_protocol_page_names_every_message_and_field():
    page = (ROOT / "docs" / "protocol.md").read_text()
    for kind in messages.BUILT_IN_TYPES.values():
        for name in (kind.__name__.lower(), *(f.name for f in msgspec.structs.fields(kind))):
            assert f"`{name}`" in page
