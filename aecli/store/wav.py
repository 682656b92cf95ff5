"""Writing WAV and FLAC files. They have no place for a scale, so the comment tag holds it."""

import contextlib
import errno
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import soundfile

from aecli.errors import AecliError, FileName
from aecli.records.signals import SignalSource

# Each encoding's type in memory, and how many of its bits are the converter's.
ENCODINGS = {
    "PCM_U8": ("int16", 8),
    "PCM_S8": ("int16", 8),
    "PCM_16": ("int16", 16),
    "PCM_24": ("int32", 24),
    "PCM_32": ("int32", 32),
    "FLOAT": ("float32", 0),
    "DOUBLE": ("float64", 0),
}
_WAV_BYTES = 2**32 - 2**16
_WAV_COMMENT_BYTES = 2040  # libsndfile skips a longer one


@dataclass(frozen=True)
class Description:
    """The comment tag, as JSON."""

    aecli: int
    simulated: bool
    volts_per_count: tuple[float, ...]  # per channel, at the sensor
    zero_count: tuple[float, ...] | None = None
    sample_rate_hz: float | None = None  # the header holds only whole numbers, up to a limit
    channels: tuple[int, ...] | None = None
    clip_counts: tuple[float, float] | None = None
    start_s: float = 0.0
    gain_db: float | None = None  # already removed
    # Version 2, for a triggered recording: the first sample and the time of each record.
    records: tuple[tuple[int, float], ...] = ()


def write_wav(
    path: FileName,
    source: SignalSource,
    suffix: str = ".wav",
    samples: int = 0,
    records: Sequence[tuple[int, float]] = (),
) -> int:
    """Stream `source` into a file that `acquire` reads with no flags.

    `suffix` is ".wav" or ".flac". `samples`, the expected number per channel, makes a WAV of
    more than 4 GB an RF64. For a triggered recording, `records` has the first sample and the time
    of each record. Returns the samples written per channel.
    """
    signal, blocks = source.signal, iter(source.blocks)
    if (first := next(blocks, None)) is None:
        raise AecliError("holds no samples", "Check that this is the right file")
    subtype, dtype, shift = _encoding_for(first.samples.dtype)
    count = len(signal.channels)
    frame_bytes = count * dtype.itemsize
    container = "RF64" if samples * frame_bytes > _WAV_BYTES else "WAV"
    rate = min(max(round(signal.sample_rate_hz), 1), 2**31 // frame_bytes - 1)
    comment = _comment(source, first.start_s or 0.0, shift, records)
    if suffix.lower() == ".flac":
        container = "FLAC"
        if subtype != "PCM_16" or count > 8:
            raise AecliError("FLAC holds at most 8 channels of 16 bits", "Write a .wav instead")
        while rate > 655_350 or (rate > 65_535 and rate % 10):  # the comment has the true rate
            rate //= 10
    elif len(comment) > _WAV_COMMENT_BYTES:
        raise AecliError("has too many channels to describe in a WAV", "Write a .npy instead")

    with (
        _checked_writing(path),
        soundfile.SoundFile(system_name(path), "w", rate, count, subtype, format=container) as file,
    ):
        file.comment = comment
        for block in itertools.chain([first], blocks):
            if block is not first and block.start_s is not None:
                finding = f"has gaps, which other programs would not see in a {container} file"
                raise AecliError(finding, "Write a .npy instead, which leaves the gaps out")
            frames = block.samples.T - np.int32(shift) if shift else block.samples.T
            if container == "WAV" and (file.frames + len(frames)) * frame_bytes > _WAV_BYTES:
                raise AecliError("is too long for a WAV file", "Write a .npy instead")
            file.write(np.ascontiguousarray(frames, dtype))
        return int(file.frames)


def system_name(path: FileName) -> str | bytes:
    """The path as the system spells it, since soundfile cannot encode one that is not UTF-8."""
    return os.fspath(path) if os.name == "nt" else os.fsencode(path)


@contextlib.contextmanager
def _checked_writing(path: FileName) -> Iterator[None]:
    """Raise a full disk as an OSError. libsndfile does not notice if its last write fails."""
    Path(path).touch()  # any other reason for failing is raised here, under its own name
    try:
        yield
        with soundfile.SoundFile(system_name(path)) as file:
            file.seek(-1, soundfile.SEEK_END)
            file.read()
    except (AssertionError, soundfile.LibsndfileError) as error:  # soundfile asserts a whole write
        raise OSError(errno.ENOSPC, "No space left on device") from error


def _encoding_for(dtype: np.dtype[Any]) -> tuple[str, np.dtype[Any], int]:
    """The encoding that holds `dtype` exactly, its type, and what to subtract from each sample."""
    if dtype == np.uint16:
        return "PCM_16", np.dtype(np.int16), 2**15
    fitting = ("PCM_16", "PCM_32", "FLOAT")
    name = next((each for each in fitting if np.can_cast(dtype, ENCODINGS[each][0])), "DOUBLE")
    return name, np.dtype(ENCODINGS[name][0]), 0


def _comment(
    source: SignalSource, start_s: float, shift: int, records: Sequence[tuple[int, float]]
) -> str:
    signal, rails = source.signal, source.signal.clip_counts
    description = Description(
        aecli=2 if records else 1,
        simulated=source.meta.simulated,
        volts_per_count=signal.volts_per_count,
        zero_count=tuple(zero - shift for zero in signal.zero_count),
        sample_rate_hz=signal.sample_rate_hz,
        channels=signal.channels,
        clip_counts=rails and (rails[0] - shift, rails[1] - shift),
        start_s=start_s,
        gain_db=source.meta.gain_db,
        records=tuple(records),
    )
    return msgspec.json.encode(description, enc_hook=lambda number: number.item()).decode()
