"""miniSEED and SAC as ObsPy writes them, and the SEG-2 files that it ships."""

import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from tests.acquiring import acquired, counts, cut, refused

obspy = pytest.importorskip("obspy")
pytestmark = pytest.mark.filterwarnings("ignore")


def stream(values, start_s, rate_hz=1e7):
    start = obspy.UTCDateTime(2024, 1, 1) + start_s
    headers = ({"station": f"S{n}", "starttime": start, "sampling_rate": rate_hz} for n in (2, 10))
    return obspy.Stream(list(map(obspy.Trace, values, headers)))


def test_miniseed_is_a_recording_with_its_gaps_or_events(tmp_path):
    values, path = counts(2, 2, 300).astype(np.int32), tmp_path / "a.mseed"
    (stream(values[0], 0) + stream(values[1], 2.5)).write(path, "MSEED")
    found = acquired(path, tmp_path, volts_per_count=1e-6)
    np.testing.assert_array_equal(found.samples, np.hstack(values))
    assert (found.signal.sample_rate_hz, found.spans) == (1e7, [(0, 300, 0), (300, 600, 2.5)])
    found = acquired(path, tmp_path, volts_per_count=1e-6, join="events")
    np.testing.assert_array_equal(found.waveforms.samples, values.ravel())
    assert found.table["time_s"].tolist() == [0, 0, 2.5, 2.5]
    assert "cut short" in refused(cut(path, path.stat().st_size - 100), tmp_path)


def test_sac_files_form_events_by_their_times(tmp_path):
    values, folder = (counts(2, 2, 300) / 1e4).astype(np.float32), tmp_path / "core"
    folder.mkdir()
    for event, rows in enumerate(values):
        for trace in stream(rows, 3 * event, 2.5e6):
            trace.write(str(folder / f"{trace.stats.station}-{event}.sac"), "SAC")
    assert "--join events" in refused(folder, tmp_path)
    found = acquired(folder, tmp_path, join="events")
    order = np.lexsort((found.table["channel"], found.table["event"]))
    np.testing.assert_array_equal(found.waveforms.take(order).samples, values.ravel())
    assert found.table["event"].tolist() == [1, 1, 2, 2]
    assert (set(found.waveforms.sample_rate_hz), set(found.table["specimen"])) == (
        {2.5e6},
        {"core"},
    )


def test_seg2_is_an_event_with_its_own_scale_and_delay(tmp_path):
    path = Path(obspy.__file__).parent / "io/seg2/tests/data/20180307_031245000.0.seg2"
    if not path.exists():
        pytest.skip("this ObsPy was installed without its test files")
    (trace,), found = obspy.read(path), acquired(path, tmp_path)
    np.testing.assert_allclose(
        found.waveforms.volts(0), trace.data * trace.stats.calib / 8e3
    )  # STACK 8
    assert found.waveforms.pretrigger[0] == -float(trace.stats.seg2.DELAY) / trace.stats.delta
    assert found.table["event"].tolist() == [1]


def test_a_pickled_stream_is_not_loaded(tmp_path):
    (tmp_path / "a.mseed").write_bytes(pickle.dumps(stream(counts(2, 50), 0)))
    assert "is not a miniSEED, SAC or SEG-2" in refused(tmp_path / "a.mseed", tmp_path)


@pytest.mark.parametrize("rate_hz", [2e6, 1e7])
def test_miniseed_above_a_megahertz_is_not_cut_where_its_times_are_rounded(tmp_path, rate_hz):
    values, path = counts(2, 2, 20_001).astype(np.int32), tmp_path / "a.mseed"
    (stream(values[0], 0, rate_hz) + stream(values[1], 1, rate_hz)).write(path, "MSEED")
    assert len(obspy.read(path)) > 4
    found = acquired(path, tmp_path, volts_per_count=1e-6)
    np.testing.assert_array_equal(found.samples, np.hstack(values))
    assert found.spans == [(0, 20_001, 0), (20_001, 40_002, 1)]
    found = acquired(path, tmp_path, volts_per_count=1e-6, join="events")
    np.testing.assert_array_equal(found.waveforms.samples, values.ravel())
    assert found.table["event"].tolist() == [1, 1, 2, 2]


def test_miniseed_files_follow_on_from_each_other(tmp_path):
    values, paths = counts(2, 2, 304).astype(np.int32), [tmp_path / "a.msd", tmp_path / "b.msd"]
    for path, rows, start_s in zip(paths, values, (0, 30.4e-6), strict=True):
        stream(rows, start_s).write(path, "MSEED")
    assert acquired(paths, tmp_path, volts_per_count=1e-6, join="time").spans == [(0, 608, 0)]


def seg2(path, date="01/JAN/2024", time="12:00:07", stack=1):
    """A simulated file of two channels, whose 400 samples are 1 mV in each shot."""

    def strings(**keys):
        texts = (f"{key} {value}\0".encode() for key, value in keys.items())
        block = b"".join(struct.pack("<H", len(text) + 2) + text for text in texts)
        return block.ljust(200, b"\0")

    traces = [
        struct.pack("<2H2IB19x", 0x4422, 232, 1600, 400, 2)
        + strings(CHANNEL_NUMBER=channel, DESCALING_FACTOR=0.001, SAMPLE_INTERVAL=1e-7, STACK=stack)
        + np.full(400, 1000 * stack, "<i4").tobytes()
        for channel in (1, 2)
    ]
    head = struct.pack("<4H6B18x2I", 0x3A55, 1, 8, 2, 1, 0, 0, 1, 10, 0, 240, 240 + len(traces[0]))
    path.write_bytes(
        head + strings(ACQUISITION_DATE=date, ACQUISITION_TIME=time) + b"".join(traces)
    )
    return path


def test_a_stacked_seg2_trace_is_one_shot_and_a_cut_one_is_refused(tmp_path):
    path = seg2(tmp_path / "a.sg2", "01/25/2024", stack=8)
    np.testing.assert_allclose(acquired(path, tmp_path).waveforms.volts(1), 1e-3)
    for lacking in (4, 1700):
        assert "fewer samples" in refused(cut(path, path.stat().st_size - lacking), tmp_path)


@pytest.mark.parametrize(
    "day, next_day",
    [
        ("31/DEC/2023", "01/JAN/2024"),
        ("01/04/88", "02/04/88"),
        ("01/05/2024", "01/06/2024"),
        ("01/25/2024", "01/26/2024"),
        ("2024-02-29", "2024-03-01"),
        ("20240229", "20240301"),
    ],
)
def test_seg2_events_keep_their_fractions_of_a_second_past_midnight(tmp_path, day, next_day):
    stamps = [(day, "23:59:50.250"), (day, "11:59:58.5 PM"), (next_day, "00:00:01.125")]
    paths = [seg2(tmp_path / f"{number}.sg2", *stamp) for number, stamp in enumerate(stamps)]
    assert acquired(paths, tmp_path).table["time_s"][::2].tolist() == [0, 8.25, 10.875]
    seg2(paths[2], "the next day")
    assert "dates cannot be compared" in refused(paths, tmp_path)


@pytest.mark.parametrize("rate_hz, lost", [(1e5, 10), (1e6, 100), (1e6, 1)])
def test_miniseed_keeps_a_short_gap_between_round_times(tmp_path, rate_hz, lost):
    values, path = counts(2, 1000).astype(np.int32), tmp_path / "a.mseed"
    start_s = (1000 + lost) / rate_hz
    (stream(values, 0, rate_hz) + stream(values, start_s, rate_hz)).write(path, "MSEED")
    spans = acquired(path, tmp_path, volts_per_count=1e-6).spans
    assert spans == [(0, 1000, 0), (1000, 2000, pytest.approx(start_s))]


def test_seg2_times_as_instruments_write_them(tmp_path):
    times = ["9:5:3", "09.05.04", "090505", "09:05:06 GMT", "09:05:07:250", "9:06", "9:05:03 pm"]
    paths = [seg2(tmp_path / f"{number}.sg2", time=time) for number, time in enumerate(times)]
    assert acquired(paths, tmp_path).table["time_s"][::2].tolist() == [0, 1, 2, 3, 4.25, 57, 43200]
    assert acquired(seg2(paths[0], time="noon"), tmp_path).table["event"].tolist() == [1, 1]
    assert "'01/JAN/2024 noon'" in refused(paths, tmp_path)


@pytest.mark.parametrize("second, doubted", [("02/05/2024", False), ("01/06/2024", True)])
def test_seg2_dates_that_are_not_read_with_the_day_first_are_named(
    tmp_path, caplog, second, doubted
):
    paths = [seg2(tmp_path / "a.sg2", "01/05/2024"), seg2(tmp_path / "b.sg2", second)]
    assert acquired(paths, tmp_path).table["time_s"][-1] == 86400
    assert ("1 day(s) apart" in caplog.text) == doubted


def test_miniseed_times_may_round_apart_by_a_whole_microsecond(tmp_path):
    values, path = counts(2, 300).astype(np.int32), tmp_path / "a.mseed"
    (stream(values, 0, 2e6) + stream(values, 151e-6, 2e6)).write(path, "MSEED")
    assert acquired(path, tmp_path, volts_per_count=1e-6).spans == [(0, 600, 0)]
