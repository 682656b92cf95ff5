import contextlib
import struct
import tracemalloc

import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.settings.acquire import AcquireSettings
from aecli.sources.mistras.source import read_mistras
from aecli.units import volts_to_db
from tests.acquiring import acquired, refused

EXPRESS, SENSOR_TEST = "210527-CH1-15.DTA", "260114-4ch-1para.DTA"
CONTINUED = "260114-4ch-1para__2.DTA"
STAMP = bytes(range(1, 9))


def message(*parts):
    body = b"".join(bytes([part]) if isinstance(part, int) else part for part in parts)
    return struct.pack("<H", len(body)) + body


def ticks(time_s):
    return round(time_s * 4e6).to_bytes(6, "little")


def setup(features=(1, 5, 6), gain_db=40, inputs=(), delay=-256):
    """A simulated system with one channel at 1 MHz and a threshold of 45 dB."""
    waveforms = struct.pack("<HBHHBHHHHHhHH", 100, 2, 1, 17, 1, 1, 0, 1000, 0, 1, delay, 10, 45)
    parts = [
        message(5, len(features), *features, 1),
        message(6, 0, len(inputs), *inputs),
        b"" if gain_db is None else message(20, 1, gain_db),
        message(22, 1, 45, 6),
        message(24, 1, 100, 0),
        message(173, 42, waveforms),
    ]
    return message(41, 0, 200, 0, b"Simulated") + message(42, 0, 103, 0, *parts)


def hit(time_s, amplitude_db=60, extra=b"", load=-3277):
    values = struct.pack("<HIB", 10, 100, amplitude_db)
    return message(1, ticks(time_s), 1, values, extra, 1, struct.pack("<h", load))


def waveform(time_s, peak=340):  # 60.3 dB at ±10 V and 40 dB
    samples = np.zeros(1024, "<i2")
    samples[266] = peak
    return message(173, 1, ticks(time_s), 1, 0, samples.tobytes())


def saved(folder, *parts, name="core.DTA", end=message(129, ticks(99))):
    (folder / name).write_bytes(b"".join(parts) + end)
    return folder / name


@pytest.mark.parametrize(
    ("name", "hits", "waveforms", "gain_db", "range_v", "hdt_s"),
    [
        (EXPRESS, 8, 8, 60, 10, 200e-6),
        (SENSOR_TEST, 40, 40, 26, 2, 800e-6),
        (CONTINUED, 244, 243, 26, 2, 900e-6),
    ],
)
def test_measured_waveforms_agree_with_the_hit_table(
    data, tmp_path, name, hits, waveforms, gain_db, range_v, hdt_s
):
    found = acquired(data / "mistras" / name, tmp_path)
    table, waves, meta = found.table, found.waveforms, found.meta
    stored = waves.lengths > 0
    assert (len(waves), stored.sum()) == (hits, waveforms)
    assert (meta.convention, meta.gain_db, meta.hdt_s) == ("mistras", gain_db, hdt_s)
    assert (meta.losses, meta.ended) == ({}, "")
    assert waves.volts_per_count[stored] == pytest.approx(range_v / 32768 / 10 ** (gain_db / 20))
    assert (np.diff(table["time_s"]) >= 0).all()

    peak_at = waves.pretrigger + table["rise_time_s"] * waves.sample_rate_hz
    rows = np.flatnonzero(peak_at < waves.lengths)
    peaks_db = volts_to_db([np.abs(waves.volts(row)).max() for row in rows])
    assert len(rows) == min(waveforms, 136)  # the others peak after their waveform has ended
    assert np.mean(np.abs(peaks_db - 0.5 - table["amplitude_db"][rows]) <= 0.75) >= 0.97


def test_measured_values_are_in_si_units(data, tmp_path):
    found = acquired(data / "mistras" / CONTINUED, tmp_path)
    table, waves = found.table, found.waveforms
    whole = ~waves.end_before(table["duration_s"]) & (table["duration_s"] > 200e-6)
    for row in np.flatnonzero(whole & (waves.lengths > 0)):
        start = waves.pretrigger[row]
        volts = waves.volts(row)[start : start + round(table["duration_s"][row] * 5e6)]
        assert table["signal_strength_vs"][row] == pytest.approx(
            np.abs(volts).sum() / 5e6, rel=0.05
        )
        assert table["absolute_energy_aj"][row] == pytest.approx((volts**2).sum() / 5e-8, rel=0.05)
    assert whole.sum() > 10
    rate_hz = table["counts"] / table["duration_s"]
    assert np.nanmax(np.abs(table["average_frequency_hz"] - rate_hz)) <= 1e3
    bands = [name for name in table if name.startswith("partial_power_")]
    assert (len(bands), bands[0]) == (4, "partial_power_498k_996k")
    assert sum(table[name] for name in bands) == pytest.approx(1, abs=0.025)
    assert volts_to_db(table["threshold_v"]) == pytest.approx(65)


def test_the_measured_load_input_does_not_wrap_around(data, tmp_path):
    load = acquired(data / "mistras" / CONTINUED, tmp_path).parametric
    assert np.diff(load["time_s"]) == pytest.approx(0.1)
    assert load["parametric_1_v"].min() >= 0
    assert load["parametric_1_v"].max() == 47568 * 10 / 65536


def test_a_name_does_not_make_a_continuation(data, tmp_path):
    message = refused([data / "mistras" / name for name in (CONTINUED, SENSOR_TEST)], tmp_path)
    assert "two tests, started 2026-01-14 06:11:58 and 2026-01-14 09:39:04" in message


def test_a_load_input_has_its_own_gain(tmp_path):
    gain = message(42, 0, 103, 0, message(138, 1, 2, 0), message(138, 2))
    load = acquired(saved(tmp_path, setup(), gain, hit(1, load=3277)), tmp_path).parametric
    assert load["parametric_1_v"] == pytest.approx([0.01], rel=1e-3)


def test_a_restarted_test_is_joined_by_its_dates(tmp_path):
    def part(name, clock):
        date = message(99, f"Wed Jan 14 {clock} 2026\n\0".encode())
        return saved(tmp_path, date, setup(), hit(1, load=0), hit(50), name=name)

    files = [part("a.DTA", "09:00:00"), part("b.DTA", "09:05:00")]
    assert "restarts after 50 s" in refused(files, tmp_path, specimen="A")
    found = acquired(files, tmp_path, join="time")
    assert (
        found.table["time_s"].tolist() == found.parametric["time_s"].tolist() == [1, 50, 301, 350]
    )
    assert set(found.table["specimen"]) == {"a"}


def test_a_cut_file_gives_what_is_whole(aecli, data, tmp_path):
    whole = acquired(data / "mistras" / CONTINUED, tmp_path)
    content = (data / "mistras" / CONTINUED).read_bytes()
    start = content.index(struct.pack("<HBB", 10250, 173, 1), 1_000_000)
    path = saved(tmp_path, content[: start + 252], end=b"")
    found = acquired(path, tmp_path)
    assert "at least 10,000 bytes are missing" in found.meta.ended
    assert found.meta.losses == {"bytes_after_the_last_whole_message": 252}
    assert (found.waveforms.lengths > 0).sum() == content[:start].count(b"\x0a\x28\xad\x01")
    assert set(found.table["hit_id"]) < set(whole.table["hit_id"])
    assert "10,000 bytes" in aecli("acquire", path, "-o", tmp_path / "out.h5").err
    assert "may be cut" in acquired(saved(tmp_path, content[:start], end=b""), tmp_path).meta.ended


def test_hits_and_waveforms_pair_in_any_order(tmp_path):
    parts = waveform(2), hit(1), hit(2), waveform(1, 350), hit(3), waveform(4)
    found = acquired(saved(tmp_path, setup(), *parts), tmp_path)
    assert found.table["time_s"].tolist() == [1, 2, 3, 4]
    np.testing.assert_array_equal(found.table["amplitude_db"], [60, 60, 60, np.nan])
    assert found.waveforms.lengths.tolist() == [1024, 1024, 0, 1024]
    assert found.waveforms.volts(0).max() == pytest.approx(350 * 10 / 32768 / 100)
    assert found.waveforms.pretrigger[0] == 256


def test_a_continuation_is_found_by_its_stamp(tmp_path):
    first = saved(tmp_path, setup(), hit(1), waveform(2), end=message(8, STAMP))
    assert "not in its folder" in acquired(first, tmp_path).meta.ended
    saved(tmp_path, message(8, STAMP[::-1], setup()), hit(7), name="core__1.DTA")
    second = saved(tmp_path, message(8, STAMP, setup()), hit(2), name="core__2.DTA")
    for given in ([first], [second, first]):
        found = acquired(given, tmp_path)
        assert (found.table["time_s"].tolist(), found.meta.ended) == ([1, 2], "")
        assert found.waveforms.lengths.tolist() == [0, 1024]


def test_load_comes_from_time_driven_messages_or_else_from_hits(tmp_path):
    reading = message(2, ticks(0.5), 2, struct.pack("<h", 16384))
    timed = acquired(saved(tmp_path, setup(inputs=[2]), reading, hit(1)), tmp_path).parametric
    assert {name: list(column) for name, column in timed.items()} == {
        "time_s": [0.5],
        "parametric_2_v": [5],
    }
    at_hits = acquired(saved(tmp_path, setup(), hit(1)), tmp_path).parametric
    assert at_hits["parametric_1_v"] == pytest.approx([-1], abs=1e-3)


def test_a_missing_gain_is_asked_for(tmp_path):
    path = saved(tmp_path, setup(gain_db=None), waveform(1), hit(1))
    assert "Give --gain-db" in refused(path, tmp_path)
    for flags in ({"gain_db": 40}, {"volts_per_count": 10 / 32768 / 100}):
        peak_v = acquired(path, tmp_path, **flags).waveforms.volts(0).max()
        assert volts_to_db(peak_v) == pytest.approx(60.3, abs=0.05)
    assert "no usual input range" in refused(path, tmp_path, gain_db=0)
    assert "says 40" in refused(saved(tmp_path, setup(), hit(1)), tmp_path, gain_db=26)


def test_the_range_is_taken_from_the_amplitudes_not_the_header(tmp_path):
    found = acquired(saved(tmp_path, setup(), waveform(1, 1700), hit(1)), tmp_path)
    assert found.waveforms.volts_per_count[0] == pytest.approx(2 / 32768 / 100)


def test_features_before_an_unknown_one_are_read(tmp_path, caplog):
    path = saved(tmp_path, setup(features=(1, 5, 6, 77, 3)), hit(1, 71, extra=b"12345"))
    found = acquired(path, tmp_path)
    assert (found.table["amplitude_db"][0], "counts" in found.table) == (71, False)
    assert "Feature 77 is unknown" in caplog.text


def test_a_threshold_may_change_during_a_test(tmp_path):
    change = message(211, ticks(1.5), message(22, 1, 50, 6))
    table = acquired(saved(tmp_path, setup(), hit(1), change, hit(2)), tmp_path).table
    assert volts_to_db(table["threshold_v"]) == pytest.approx([45, 50])


def test_damaged_messages_are_counted(tmp_path):
    parts = hit(1), message(1, ticks(2), 1, 0), message(77, bytes(9)), hit(3)
    found = acquired(saved(tmp_path, setup(), *parts), tmp_path)
    assert found.table["time_s"].tolist() == [1, 3]
    assert found.meta.losses == {"damaged_messages": 1, "bytes_in_messages_of_unknown_kind": 10}


def mutated(content, rng):
    content = bytearray(content)
    for _ in range(rng.integers(1, 8)):
        at, size = rng.integers(len(content)), rng.integers(1, 40)
        match rng.integers(6):
            case 0:
                del content[at : at + size]
            case 1:
                content[at:at] = rng.bytes(size)
            case 2:
                content[at : at + 2] = rng.choice([b"\xff\xff", b"\x01\x00", b"\x00\x80"])
            case _:
                content[at] = rng.integers(256)
    return content[: rng.integers(len(content)) + 1] if rng.random() < 0.2 else content


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("origin", ["simulated", "measured"])
def test_fuzzed_files_are_read_or_refused_in_little_memory(request, tmp_path, origin):
    """The reader is called directly, so that no other exception is turned into a refusal."""
    if origin == "measured":
        content = (request.getfixturevalue("data") / "mistras" / CONTINUED).read_bytes()
        content = content[:50_000]
    else:
        bands = message(109, 0, 2, 0, struct.pack("<6H", 0, 10, 20, 1, 21, 30))
        short = message(173, 1, ticks(2), 1, 0, struct.pack("<4h", 1, 340, -9, 0))
        reading = message(2, ticks(1), 1, 0, 0)
        start = setup((1, 5, 6, 22), inputs=[1], delay=-1) + bands
        content = message(8, STAMP, start) + (short + hit(2, extra=b"12") + reading) * 3
    rng, path, read = np.random.default_rng(4), tmp_path / "fuzzed.DTA", 0
    rounds = 1500 if origin == "simulated" else 100
    tracemalloc.start()
    try:
        for _ in range(rounds):
            path.write_bytes(mutated(content, rng))
            with contextlib.suppress(AecliError):
                source = read_mistras([path], AcquireSettings())
                read += sum(map(len, source.batches)) > 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert read > rounds / 10
    assert peak < 20e6
