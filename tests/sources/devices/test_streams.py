"""The raw and lines decoders, the meter and the backlog, without a port."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aecli.errors import AecliError
from aecli.records.meta import Meta
from aecli.records.signals import Block, SignalSource
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices import reader
from aecli.sources.devices.link import Losses
from aecli.sources.devices.reader import Meter
from aecli.sources.devices.streams import lines_source, open_raw, port_pieces, raw_blocks
from tests.devices import loop

INT16 = np.dtype("<i2")


def settings(**given):
    return AcquireSettings(**{"sample_rate_hz": 10, "volts_per_count": 1e-3} | given)


def cut(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def parsed(data, size=10**6, **given):
    losses = Losses()
    blocks = list(lines_source(cut(data, size), Meta(), losses, settings(**given)).blocks)
    return np.hstack([block.samples for block in blocks]), blocks, losses.findings().losses


@given(st.integers(1, 40), st.integers(1, 4), st.sampled_from(["u1", "<i2", "<i4", "<f8"]))
def test_raw_frames_do_not_depend_on_how_reads_cut_them(size, channels, kind):
    frames = np.arange(30 * channels, dtype=kind).reshape(30, channels)
    blocks = raw_blocks(cut(frames.tobytes(), size), np.dtype(kind), channels, Losses())
    assert np.array_equal(np.hstack([block.samples for block in blocks]), frames.T)


def test_a_lost_byte_is_noticed():
    losses, data = Losses(), loop()[:8000].tobytes()
    list(raw_blocks([data[:8000], data[8001:]], INT16, 1, losses))
    assert losses.findings().losses == {"misaligned_samples": 3999}


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x,
        lambda x: x * 0,
        lambda x: np.clip(x, -128, 127) * 256,
        lambda x: np.where(x > 0, 32767, -32768),
        lambda x: np.random.default_rng(0).integers(-32768, 32768, len(x)),
    ],
    ids=["bursts", "constant", "upper byte", "clipped", "white"],
)
def test_sound_signals_are_not_called_misaligned(change):
    losses = Losses()
    list(raw_blocks(cut(change(loop()).astype(INT16).tobytes(), 2048), INT16, 1, losses))
    assert losses.findings().losses == {}


@given(
    st.integers(1, 60),
    st.sampled_from([b",", b", ", b";", b"\t", b" ", b"  "]),
    st.sampled_from([b"\n", b"\r\n", b"\r", b" \n\n"]),
    st.sampled_from([b"23\n", b"3,4\n", b"\xff\x00boot\nv1.2\n115200\nch1,ch2\n"]),
)
def test_lines_survive_banners_cuts_and_dialects(size, separator, ending, opening):
    rows = np.arange(-10, 10).reshape(-1, 2)
    text = b"".join(b"%d%s%d%s" % (a, separator, b, ending) for a, b in rows)
    samples, _, losses = parsed(opening + text, size)
    assert np.array_equal(samples, rows.T) and samples.dtype == np.int32
    assert losses == {}


@pytest.mark.parametrize("size", [7, 4096, 10**6])
@pytest.mark.parametrize(
    "garble",
    [
        b"7",
        b"7,8,9",
        b"7,x",
        b"7,,8",
        b"7,\xfe8",
        b"nan,1",
        b"1.5,2",
        b"1,99999999999",
        b"1" * 9999,
    ],
    ids=lambda garble: repr(garble[:15]),
)
def test_a_garbled_line_is_counted_and_leaves_a_gap(garble, size):
    samples, blocks, losses = parsed(b"\n0,0\n1,1\n2,2\n%s\n4,4\n" % garble, size)
    assert samples.tolist() == [[0, 1, 2, 4]] * 2
    assert losses == {"garbled_lines": 1}
    assert [block.start_s for block in blocks if block.start_s] == [0.4]


def test_decimals_are_volts():
    text = b"\n0\n-1.5e-3\n.25\n3\n"
    source = lines_source([text], Meta(), Losses(), settings(volts_per_count=None, gain_db=40))
    assert next(iter(source.blocks)).samples.tolist() == [[0, -1.5e-3, 0.25, 3]]
    assert source.signal.volts_per_count == (0.01,)


@pytest.mark.parametrize(
    ("text", "given", "remedy"),
    [
        (b"\xf8\x80\n" * 9, {}, "--baud-rate"),
        (b"1,5;2,5\n" * 9, {}, "no lines of numbers"),
        (b"1,2\n" * 9, {"channels": 3}, "sends 2 columns"),
        (b"1,2\n" * 9, {"volts_per_count": None}, "--volts-per-count"),
        (b"1,2\n" * 9, {"sample_rate_hz": None}, "--sample-rate-hz"),
        ((b"1," * 300 + b"\n") * 9, {}, "limit of 256"),
    ],
    ids=["baud", "decimal commas", "channels", "scale", "rate", "limit"],
)
def test_lines_that_cannot_be_understood_are_refused(text, given, remedy):
    with pytest.raises(AecliError, match=remedy):
        parsed(text, **given)


@pytest.mark.parametrize(
    ("kind", "bits", "zero", "rails"),
    [
        ("i2", 16, None, (-32768, 32767)),
        ("u2", 12, 2048, (0, 4095)),
        ("i2", 12, 2010, (0, 4095)),
        ("i2", 12, 3, (-2048, 2047)),
    ],
)
def test_the_rails_follow_the_converter(kind, bits, zero, rails):
    given = settings(sample_type=np.dtype(kind).name, adc_bits=bits, zero_count=zero)
    assert open_raw(link_with(bytes([1, 0])), given).signal.clip_counts == rails


def link_with(data):
    return SimpleNamespace(simulated=True, block=lambda: data)


def test_floats_take_a_scale_only_if_they_are_whole_as_in_a_file():
    given = settings(sample_type="float32")
    source = open_raw(link_with(np.float32([512, 3]).tobytes()), given)
    assert source.signal.volts_per_count == (1e-3,)
    assert next(iter(source.blocks)).samples.tolist() == [[512, 3]]
    assert lines_source([b"\n512.00\n" * 4], Meta(), Losses(), given).signal.volts_per_count == (
        1e-3,
    )
    with pytest.raises(AecliError, match="holds volts"):
        open_raw(link_with(np.float32([0.5, 0.25]).tobytes()), given)
    with pytest.raises(AecliError, match="holds volts"):
        parsed(b"\n0.25\n" * 4)


def test_a_pause_between_samples_is_counted():
    moments = [(b"", 5), (b"a", 0), (b"", 1.1), (b"b", 0), (b"", 1.3), (b"", 9), (b"c", 0)]
    link, losses = SimpleNamespace(), Losses()
    pieces = port_pieces(link, settings(), losses)
    for piece, link.quiet_s in moments:
        link.block = lambda piece=piece: piece
        assert next(pieces) == piece
    assert losses.findings().losses == {"pauses": 1}


def source_of(blocks=()):
    return SignalSource(Meta(), open_raw(link_with(b""), settings()).signal, blocks)


@pytest.mark.parametrize(("true_hz", "stored"), [(10, None), (10.1, None), (9, 9), (20, 20)])
def test_a_rate_far_from_the_stated_one_is_kept(true_hz, stored):
    source, now = source_of(), 0.0
    thread = reader.PortReader(SimpleNamespace(), source, None)
    thread.meter = Meter(source, lambda: now)
    for position in range(10, 1000, 10):
        now = 3 + position / true_hz
        thread.meter.see_samples(np.zeros((1, 10), INT16), position)
    assert thread.findings().measured_rate_hz == (stored and pytest.approx(stored))
    assert len(thread.new_problems()) == bool(stored)
    assert thread.new_problems() == []


def test_the_status_gives_rate_level_and_clipping():
    now = 0.0
    meter = Meter(source_of(), lambda: now)
    meter.see_samples(np.array([[32767, -32768, 5]], INT16), 0)
    now = 2.0
    meter.see_samples(np.array([[1, -10]], INT16), 3000)
    assert meter.status() == "1.50 kS/s  peak 80 dB  clipped 2"


def test_past_the_backlog_samples_are_counted_and_later_ones_keep_their_time(monkeypatch):
    monkeypatch.setattr(reader, "BACKLOG_BYTES", 1500)
    taken = []

    def blocks():
        for number in itertools.count():
            if number == 5:  # the disk wakes up
                taken.extend(thread.backlog.take(10**6))
            yield Block(np.full((1, 10), number, INT16))

    source = source_of(blocks())
    thread = reader.PortReader(SimpleNamespace(), source, duration_s=6.5)
    thread.run()
    taken += thread.backlog.take(10**6)
    found = [(block.samples[0, 0], block.samples.size, block.start_s) for block in taken]
    assert found == [(0, 10, None), (1, 10, None), (5, 10, 5.0), (6, 5, None)]
    assert thread.findings().losses == {"backlog_overflows": 3, "dropped_samples": 30}
