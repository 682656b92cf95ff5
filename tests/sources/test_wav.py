import json
import wave

import numpy as np
import pytest
import soundfile

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, Signal, SignalSource
from aecli.store import wav
from tests.acquiring import acquired, counts, cut, refused


def source(samples, rate=2.5e6 + 0.5, later_s=None):
    signal = Signal(rate, (2, 7), (1e-6, np.float64(3e-6)), (0.0, 12.0))
    blocks = [Block(samples[:, :100], 1.5), Block(samples[:, 100:], later_s)]
    return SignalSource(Meta(simulated=True), signal, blocks)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_pcm_keeps_the_converters_counts(tmp_path, monkeypatch, width):
    monkeypatch.setattr("aecli.sources.wav.BLOCK_SAMPLES", 300)
    samples = counts(1000, 3).astype("<i4")
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((3, width, 1_000_000, 0, "NONE", ""))
        file.writeframes(samples.view(np.uint8).reshape(-1, 4)[:, :width].tobytes())
    assert "Give --volts-per-count" in refused(tmp_path / "a.wav", tmp_path)
    found = acquired(tmp_path / "a.wav", tmp_path, volts_per_count=1e-3, gain_db=40)
    np.testing.assert_allclose(found.volts, samples.T * 1e-5)
    assert found.signal.clip_counts[1] == 2 ** (8 * width - 1) - 1
    assert (found.signal.sample_rate_hz, found.meta.simulated) == (1e6, False)


def test_floating_point_samples_are_volts(tmp_path):
    volts = counts(500) / 1e3
    soundfile.write(tmp_path / "a.wav", volts, 500_000, "DOUBLE")
    np.testing.assert_array_equal(acquired(tmp_path / "a.wav", tmp_path).volts[0], volts)
    assert "holds volts" in refused(tmp_path / "a.wav", tmp_path, volts_per_count=1e-6)


@pytest.mark.parametrize(
    ("suffix", "dtype"),
    [
        (".flac", "i2"),
        (".flac", "u2"),
        *((".wav", each) for each in ["u1", "i2", "u2", "i4", "u4", "f4", "f8"]),
    ],
)
def test_what_is_written_reads_back_with_no_flags(tmp_path, suffix, dtype):
    samples, path = abs(counts(2, 300)).astype(dtype), tmp_path / f"a{suffix}"
    assert wav.write_wav(tmp_path / "a.part", source(samples), suffix) == 300
    found = acquired((tmp_path / "a.part").rename(path), tmp_path)
    np.testing.assert_allclose(found.volts, (samples - [[0.0], [12.0]]) * [[1e-6], [3e-6]])
    assert (found.signal.sample_rate_hz, found.signal.channels) == (2.5e6 + 0.5, (2, 7))
    assert (found.spans, found.meta.simulated) == ([(0, 300, 1.5)], True)
    for flags in ({"volts_per_count": 1e-3}, {"sample_rate_hz": 1e6}):
        assert "but the source says" in refused(path, tmp_path, **flags)
    assert "remove a gain twice" in refused(path, tmp_path, gain_db=40)


def test_the_shortest_description_is_enough(tmp_path):
    with soundfile.SoundFile(tmp_path / "a.flac", "w", 500_000, 1, "PCM_16") as file:
        file.comment = json.dumps({"aecli": 1, "simulated": True, "volts_per_count": [2e-6]})
        file.write(counts(100))
    np.testing.assert_allclose(acquired(tmp_path / "a.flac", tmp_path).volts[0], counts(100) * 2e-6)


def test_a_long_recording_is_written_as_rf64(tmp_path):
    wav.write_wav(tmp_path / "a.wav", source(counts(2, 300)), samples=2**30)
    assert (tmp_path / "a.wav").read_bytes()[:4] == b"RF64"
    np.testing.assert_array_equal(acquired(tmp_path / "a.wav", tmp_path).samples, counts(2, 300))


def test_a_gap_is_not_closed_silently(tmp_path):
    with pytest.raises(AecliError, match="has gaps"):
        wav.write_wav(tmp_path / "a.wav", source(counts(2, 300), later_s=9.0))


@pytest.mark.parametrize(("suffix", "samples"), [(".wav", 0), (".wav", 2**30), (".flac", 0)])
def test_a_cut_file_is_refused(tmp_path, suffix, samples):
    path = tmp_path / f"a{suffix}"
    wav.write_wav(path, source(counts(2, 20_000)), suffix, samples)
    assert "is cut short" in refused(cut(path, 30_000), tmp_path)


@pytest.mark.parametrize("suffix", [".wav", ".flac"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_full_disk_is_noticed(tmp_path, suffix, share):
    resource = pytest.importorskip("resource")
    wav.write_wav(tmp_path / "whole", source(counts(2, 9000)), suffix)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    room = int(share * (tmp_path / "whole").stat().st_size)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(OSError, match="No space left"):
            wav.write_wav(tmp_path / "cut", source(counts(2, 9000)), suffix)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_lossy_encoding_is_refused(tmp_path):
    soundfile.write(tmp_path / "a.wav", counts(500), 8000, "ULAW")
    assert "does not keep the exact samples" in refused(
        tmp_path / "a.wav", tmp_path, volts_per_count=1
    )


@pytest.mark.parametrize(("step", "rails"), [(16, (-32768, 32752)), (1, (-2048, 2047))])
def test_twelve_bits_clip_at_their_own_rails(tmp_path, step, rails):
    samples = (counts(500).clip(-2048, 2047) * step).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", samples, 1_000_000)
    found = acquired(tmp_path / "a.wav", tmp_path, volts_per_count=1e-6, adc_bits=12)
    assert found.signal.clip_counts == rails == (samples.min(), samples.max())
