"""The framing of a .DTA file: a message is a 16-bit length, then a body that starts with its id."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

HIT, TIME_DRIVEN, FORCED_SAMPLE, CONTINUATION, TEST_PULSE_HIT = 1, 2, 3, 8, 10
ABORT, PRODUCT, HARDWARE, STOP, WAVEFORM, TIME_MARK = 15, 41, 42, 129, 173, 211

TICKS_PER_S = 4e6
STAMP_BYTES = 8  # the date and time that link a file to its continuation


@dataclass
class Remainder:
    """What follows the last whole message."""

    unread: int = 0  # bytes
    missing: int = 0  # bytes that the last message lacks; 0 if its length is damaged


def messages(file: BinaryIO, remainder: Remainder) -> Iterator[bytes]:
    """The bodies of the whole messages in `file`. None is empty or longer than 64 kB."""
    while prefix := file.read(2):
        length = int.from_bytes(prefix, "little")
        body = file.read(length)
        if len(prefix) < 2 or length == 0 or len(body) < length:
            start = file.tell() - len(body) - len(prefix)
            remainder.unread = file.seek(0, 2) - start
            remainder.missing = length - len(body) if len(prefix) == 2 else 1
            return
        yield body
