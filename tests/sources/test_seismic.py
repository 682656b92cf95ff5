"""miniSEED and SAC as ObsPy writes them, and the SEG-2 files that it ships."""

import pickle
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
    np.testing.assert_allclose(found.waveforms.volts(0), trace.data * trace.stats.calib / 1e3)
    assert found.waveforms.pretrigger[0] == -float(trace.stats.seg2.DELAY) / trace.stats.delta
    assert found.table["event"].tolist() == [1]


def test_a_pickled_stream_is_not_loaded(tmp_path):
    (tmp_path / "a.mseed").write_bytes(pickle.dumps(stream(counts(2, 50), 0)))
    assert "is no miniSEED, SAC or SEG-2" in refused(tmp_path / "a.mseed", tmp_path)
