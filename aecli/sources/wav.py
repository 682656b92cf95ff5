"""WAV and FLAC files. Those that aecli wrote describe themselves in the comment tag."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import soundfile

from aecli import limits, progress
from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Seekable, Signal, SignalSource, cut_at_gaps
from aecli.records.tables import Array
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import COUNTS
from aecli.sources.pieces import BLOCK_SAMPLES
from aecli.sources.scale import check_calibrated, converter_rails, sample_rate, sensor_scale
from aecli.store.wav import ENCODINGS, Description, system_name

# libsndfile reads a cut file without an error, but logs the size that the header promised.
_WRONG_SIZE = re.compile(r"(?:RIFF|RIFX|Riff size) : (\d+) \(should be (\d+)\)")
_WHOLE_DATA = re.compile(r"^data : \d+$", re.MULTILINE)
_SIZE_UNKNOWN = (0x7FFFFFFF, 0xFFFFFFFF)  # left by programs that write to a pipe


def read_wav(path: Path, settings: AcquireSettings) -> SignalSource:
    with soundfile.SoundFile(system_name(path)) as file:
        if file.subtype not in ENCODINGS:
            finding = f"is encoded as {file.subtype_info}, which does not keep the exact samples"
            raise AecliError(finding, "Save it as PCM or floating point")
        _require_whole(file.extra_info)
        count, bits = file.channels, ENCODINGS[file.subtype][1]
        limits.check(count, limits.CHANNELS, "channels", "Split the file")
        described = _described(file, settings)
        rate = sample_rate(settings, described.sample_rate_hz or file.samplerate)
        rails = described.clip_counts
        settings.check({COUNTS: bits and not rails})
        if bits and not rails:
            rails = converter_rails(_read(file, 2**14), bits, settings)
        seekable = Seekable(partial(_read_span, path), file.frames)
        meta = Meta(file.format, described.simulated, gain_db=described.gain_db)
    signal = Signal(
        rate,
        described.channels or tuple(range(1, count + 1)),
        described.volts_per_count,
        described.zero_count or (0.0,) * count,
        rails,
    )
    if {len(signal.channels), len(signal.volts_per_count), len(signal.zero_count)} != {count}:
        finding = f"has {count} channels, and its comment tag describes another number"
        raise AecliError(finding, "Remove the tag, and give --volts-per-count")
    blocks = cut_at_gaps(_parts(path), {0: described.start_s} | dict(described.records))
    return SignalSource(meta, signal, blocks, seekable=seekable)


def _require_whole(log: str) -> None:
    if (sizes := _WRONG_SIZE.search(log)) and not _WHOLE_DATA.search(log):
        promised, held = map(int, sizes.groups())
        if promised > held and promised not in _SIZE_UNKNOWN:
            raise AecliError(f"is cut short by {promised - held:,} bytes", "Copy or save it again")


def _described(file: soundfile.SoundFile, settings: AcquireSettings) -> Description:
    """What the comment tag says or, in a file from another program, the flags."""
    if '"aecli"' not in file.comment:
        scale = sensor_scale(settings, counts=file.subtype.startswith("PCM"))
        volts = (scale.volts_per_count,) * file.channels
        return Description(1, False, volts, gain_db=scale.gain_db)
    described = msgspec.json.decode(file.comment, type=Description)
    if described.aecli not in (1, 2):
        raise AecliError("was written by a newer aecli", "Upgrade aecli")
    for volts_per_count in described.volts_per_count:
        check_calibrated(settings, volts_per_count, described.gain_db)
    return described


def _read(file: soundfile.SoundFile, frames: int) -> Array:
    """The next samples as the file stores them, shaped (channels, n)."""
    dtype, bits = ENCODINGS[file.subtype]
    samples = file.read(frames, dtype, always_2d=True)
    if spare_bits := bits and 8 * samples.itemsize - bits:
        samples >>= spare_bits
    return np.ascontiguousarray(samples.T)


def _read_span(path: Path, start: int, stop: int) -> Array:
    with soundfile.SoundFile(system_name(path)) as file:
        file.seek(start)
        return _read(file, stop - start)


def _parts(path: Path) -> Iterator[Array]:
    with (
        soundfile.SoundFile(system_name(path)) as file,
        progress.task("Reading", file.frames) as advance,
    ):
        done = 0
        while (samples := _read(file, BLOCK_SAMPLES // file.channels)).size:
            yield samples
            done += samples.shape[1]
            advance(samples.shape[1])
        if done < file.frames:
            finding = f"is cut short by {file.frames - done:,} samples"
            raise AecliError(finding, "Copy or save it again")
