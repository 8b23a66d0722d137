"""Messages to msgpack and back, refusing whatever a node could not safely use."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from lipbus.protocol.errors import MalformedFrameError
from lipbus.protocol.messages import (
    BUILT_IN_TYPES,
    MAX_PICTURE_SIDE,
    VERSION,
    Array,
    Message,
    Picture,
    Status,
    type_name,
)

MAX_FRAME_BYTES = 64 << 20
ELEMENTS = {name: np.dtype(name).newbyteorder("<") for name in ("uint8", "float16", "float32")}
ELEMENT_NAMES = {element: name for name, element in ELEMENTS.items()}
LARGEST_VALUE = 1e9


def _from_array(array: Any) -> Any:
    if isinstance(array, np.generic):
        return array.item()
    if not isinstance(array, np.ndarray) or array.dtype not in ELEMENT_NAMES:
        what = getattr(array, "dtype", type(array).__name__)
        raise TypeError(f"a message cannot hold {what}; arrays are {', '.join(ELEMENTS)}")
    return ELEMENT_NAMES[array.dtype], array.shape, np.ascontiguousarray(array).data


def _to_array(_: type, value: Any) -> Array:
    match value:
        case [str(element), list(shape), bytes(data)] if set(map(type, shape)) <= {int}:
            if element not in ELEMENTS or min(shape, default=0) < 1:
                raise ValueError(f"an array cannot be {element[:20]} of shape {shape[:4]}")
        case _:
            raise ValueError("an array is a list of its element, its shape and its bytes")
    array = np.frombuffer(data, ELEMENTS[element]).reshape(shape)
    if element != "uint8" and not float(np.maximum.reduce(np.abs(array), None)) < LARGEST_VALUE:
        raise ValueError("an array holds a value that is not a number or is out of range")
    return array


class _Envelope(msgspec.Struct):
    type: str
    version: int
    stream: str
    sequence: int
    time_ns: int


_encoder = msgspec.msgpack.Encoder(enc_hook=_from_array)
_envelope = msgspec.msgpack.Decoder(_Envelope)


@lru_cache(1024)
def decoder_for(kind: type[Message]) -> "msgspec.msgpack.Decoder[Message]":
    """Raises `TypeError` for a class with fields that msgpack cannot hold."""
    return msgspec.msgpack.Decoder(kind, dec_hook=_to_array)


@lru_cache(256)
def _stand_in(name: str, keys: tuple[str, ...]) -> type[Message]:
    """A class with just the name and the keys of a user's own type."""
    fields = {f"field_{number}": key for number, key in enumerate(keys)}
    return msgspec.defstruct(name, fields, bases=(Message,), kw_only=True, rename=fields, tag=name)  # type: ignore[return-value]


def encode(message: Message) -> bytes:
    return _encoder.encode(message)


def prefix_of(kind: type[Message]) -> bytes:
    """How every such frame of ours begins, for subscribing to those alone."""
    blank = dict.fromkeys(("type", *kind.__struct_fields__)) | {"type": type_name(kind)}
    return b"".join(_encoder.encode(blank).partition(type_name(kind).encode())[:2])


STATUS_PREFIX = prefix_of(Status)


def decode(frame: bytes, own: type[Message] | None = None, any_type: bool = False) -> Message:
    """A message of a built-in type, or of a user's `own`.

    `any_type` is for those who only show or pass on frames, and must not run a user's code: a
    type that is not known comes as a stand-in, which encodes as the original did.
    """
    if len(frame) > MAX_FRAME_BYTES:
        raise MalformedFrameError(f"a frame is over the limit of {MAX_FRAME_BYTES >> 20} MB")
    try:
        envelope = _envelope.decode(frame)
        if envelope.version != VERSION:
            raise ValueError(
                f"protocol version {envelope.version} is unknown; this is version {VERSION}"
            )
        kind = own if own and envelope.type == type_name(own) else BUILT_IN_TYPES.get(envelope.type)
        if kind is None and any_type:
            return _decode_unknown(frame, envelope.type)
        if kind is None:
            raise ValueError(f"the type {envelope.type[:40]!r} is unknown")
        message = decoder_for(kind).decode(frame)
        _check(message)
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise MalformedFrameError(str(error)) from None
    return message


def _decode_unknown(frame: bytes, name: str) -> Message:
    keys = msgspec.msgpack.decode(frame, type=dict[str, msgspec.Raw])
    kind = _stand_in(name, tuple(k for k in keys if k not in ("type", *Message.__struct_fields__)))
    message = decoder_for(kind).decode(frame)
    for field in kind.__struct_fields__:
        with suppress(ValueError, msgspec.ValidationError):
            setattr(message, field, _to_array(Array, getattr(message, field)))
    return message


def _check(message: Message) -> None:
    for name, (element, dimensions) in message.arrays.items():
        array = getattr(message, name)
        if array is not None and (array.dtype != ELEMENTS[element] or array.ndim != dimensions):
            raise ValueError(f"{name} must be {element} in {dimensions} dimensions")
    for name, value in zip(message.__struct_fields__, astuple(message), strict=True):
        if isinstance(value, float) and not math.fabs(value) < 1e12:
            raise ValueError(f"{name} is not a number or is out of range")
    if isinstance(message, Picture) and max(message.pixels.shape) > MAX_PICTURE_SIDE:
        raise ValueError(f"a picture is over the limit of {MAX_PICTURE_SIDE} pixels a side")
