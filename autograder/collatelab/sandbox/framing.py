"""Length-prefixed messages on a byte stream."""

import struct
from typing import IO, NamedTuple

from collatelab.runtime.stopped import Stopped
from collatelab.sandbox.limits import megabytes

# The mark tells a stray write from a message. It is no secret, and proves nothing about the sender.
_MARK = b"\xc0lab"
_HEADER = struct.Struct("!4s?Q")


class Message(NamedTuple):
    content: bytes
    more: bool  # it is not the last of a reply


def write_message(stream: IO[bytes], message: bytes, more: bool = False) -> None:
    stream.write(_HEADER.pack(_MARK, more, len(message)))
    stream.write(message)
    stream.flush()


def read_message(stream: IO[bytes], limit: int | None = None) -> Message:
    """The next message. One past the limit is refused on its header, before it is read."""
    mark, more, size = _HEADER.unpack(_read_exactly(stream, _HEADER.size))
    if mark != _MARK:
        raise Stopped("crashed", "it wrote to the grader's own channel")
    if limit is not None and size > limit:
        raise Stopped("crashed", f"it produced a result of more than {megabytes(limit)}")
    return Message(_read_exactly(stream, size), more)


def _read_exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data
