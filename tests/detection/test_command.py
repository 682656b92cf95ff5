import re

import numpy as np
import pandas as pd
import pytest

from aecli.detection.calibration import calibrate
from aecli.records.meta import Meta
from aecli.records.signals import Block, Signal, SignalSource, Waveforms
from aecli.store.hits import HitsFile
from aecli.store.recording import RecordingFile, write_recording
from tests.builders import history, hits_file, recording_file
from tests.detection.reference import group
from tests.detection.signals import burst, spans, stored, with_bursts


@pytest.fixture
def recording(tmp_path):
    return recording_file(tmp_path / "in.h5", with_bursts(50_000, {9000: 500, 30_000: 2000}))


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.h5"


@pytest.fixture
def instrument(tmp_path):
    """Hits cut at 40 dB: weak, strong, double, one that runs into the next, short and absent."""
    bursts = [{100: 200}, {100: 3000}, {100: 900, 700: 900}, {100: 900, 1200: 5000}, {100: 5000}]
    rows = [with_bursts(2000, peaks) for peaks in bursts] + [np.empty(0)]
    table = {
        "time_s": np.arange(6.0),
        "threshold_v": np.full(6, 100e-6),
        "amplitude_db": [46, 69.5, 59, 59, 74, 70],
        "duration_s": np.array([50, 200, 740, 140, 5000, 300]) * 1e-6,
        "grade": list("abcdef"),
    }
    waveforms = Waveforms.from_rows(rows, 1e6, 1e-6, 0, 101)
    return hits_file(tmp_path / "in.h5", table, waveforms, hdt_s=800e-6, labels=["grade"])


def meta(path):
    with HitsFile(path) as file:
        return file.meta


def suggested(message):
    return re.search(r"Try --threshold-db (\d+)", message)[1]


def test_the_default_threshold_is_stated(aecli, recording, out):
    result = aecli("detect-hits", recording, "-o", out)
    assert "40 dB" in result.err
    assert "2 hits" in result.out
    assert meta(out).hdt_s == 250e-6


def test_the_default_threshold_rises_clear_of_loud_noise(aecli, tmp_path, out):
    source = recording_file(tmp_path / "in.h5", with_bursts(50_000, {9000: 9000}, noise=100))
    assert "60 dB" in aecli("detect-hits", source, "-o", out).err
    assert meta(out).detection.threshold_db == 60
    assert len(stored(out)[1]) == 1


def test_the_recorded_settings_do_not_depend_on_their_spelling(aecli, recording, out):
    recorded = []
    for flags in ([], ["--threshold-v", 1e-4, "--hdt-us", 250], ["--first-hits", 1]):
        aecli("detect-hits", recording, "-o", out, *flags)
        recorded.append(meta(out).detection.setup())
    assert recorded[0] == recorded[1] == recorded[2]


def test_no_hits_gives_the_noise_and_a_threshold_that_works(aecli, recording, out):
    message = aecli("detect-hits", recording, "-o", out, "--threshold-db", 90, code=1).err
    assert re.search(r"in\.h5: .*noise is (19\.9|20\.0) dB", message)
    assert list(out.parent.iterdir()) == [recording]
    aecli("detect-hits", recording, "-o", out, "--threshold-db", suggested(message))
    assert len(stored(out)[1]) == 2


def test_an_endless_hit_gives_the_noise_and_a_threshold_that_works(aecli, recording, out):
    message = aecli("detect-hits", recording, "-o", out, "--threshold-db", 22).err
    assert re.search(r"endless.*noise is (19\.9|20\.0) dB", message)
    assert not aecli("detect-hits", recording, "-o", out, "--threshold-db", suggested(message)).err
    assert len(stored(out)[1]) == 2


@pytest.mark.parametrize(
    ("flags", "code", "finding"),
    [
        (["--threshold-db", 40, "--threshold-v", 1], 2, "both set"),
        (["--highpass-hz", 2e5, "--lowpass-hz", 1e5], 2, "not below"),
        (["--method", "windows", "--hop-samples", 10], 2, "overlapping"),
        (["--lowpass-hz", 6e5], 1, "500,000 Hz"),
        (["--method", "windows", "--window-samples", 60_000], 1, "no stretch as long"),
        (["--pretrigger-us", 1e8], 1, "limit"),
        (["--sta-us", 9], 2, "--sta-us does nothing"),
        (["--method", "sta-lta", "--consecutive", 9], 2, "--consecutive does nothing"),
        (["--window-samples", 64], 2, "--window-samples does nothing"),
        (["--method", "windows", "--threshold-db", 40], 2, "--threshold-db does nothing"),
        (["--method", "windows", "--hdt-us", 40], 2, "--hdt-us does nothing"),
    ],
)
def test_wrong_settings_are_refused(aecli, recording, out, flags, code, finding):
    assert finding in aecli("detect-hits", recording, "-o", out, *flags, code=code).err
    assert not out.exists()


def test_an_instruments_hits_are_kept(aecli, instrument, out):
    aecli("detect-hits", instrument, "-o", out)
    (before, volts), (after, kept_volts) = stored(instrument), stored(out)
    np.testing.assert_equal({name: after[name] for name in before}, before)
    np.testing.assert_equal(kept_volts, volts)
    assert meta(out) == meta(instrument)


def test_times_alone_apply_to_stored_hits_or_are_refused(aecli, instrument, tmp_path, out):
    aecli("detect-hits", instrument, "-o", out, "--hdt-us", 200, "--pretrigger-us", 30)
    assert "".join(stored(out)[0]["grade"]) == "abccdef"
    with HitsFile(out) as file:
        assert file.waveform_index()["pretrigger"][:5].tolist() == [30] * 5
    aecli("detect-hits", instrument, "-o", out, "--min-samples", 64, code=2)
    bare = hits_file(tmp_path / "bare.h5", {}, Waveforms.from_rows([burst(900)], 1e6, 1e-6))
    assert "does nothing" in aecli("detect-hits", bare, "-o", out, "--hdt-us", 9, code=2).err


def test_the_automatic_high_pass_is_recorded_and_outlives_a_second_search(aecli, tmp_path, out):
    drifting = with_bursts(400_000, {50_000: 900}) + np.linspace(0, 900, 400_000)
    source = recording_file(tmp_path / "in.h5", drifting.astype(np.int16))
    aecli("detect-hits", source, "-o", out)
    aecli("detect-hits", out, "-o", tmp_path / "again.h5", "--threshold-db", 50)
    assert meta(out).detection.highpass_hz == 1000
    assert meta(out).detection.noise_v == pytest.approx(10e-6, rel=0.05)
    assert meta(tmp_path / "again.h5").detection.setup()["highpass_hz"] == 1000


def test_a_lowered_threshold_remembers_the_one_that_recorded(aecli, instrument, tmp_path, out):
    aecli("detect-hits", instrument, "-o", tmp_path / "once.h5", "--threshold-db", 37)
    aecli("detect-hits", tmp_path / "once.h5", "-o", out, "--threshold-db", 36)
    np.testing.assert_allclose(stored(out)[0]["recorded_threshold_v"], 100e-6)


def test_a_recording_that_was_monitored_keeps_its_calibration(aecli, tmp_path, out):
    samples = with_bursts(50_000, {9000: 900})[None]
    signal = Signal(1e6, (1,), (1e-6,), (0.0,), specimen="A")
    live = calibrate(samples[:, :5000] + 3, signal)
    source = SignalSource(Meta(detection=live), signal, [Block(samples)])
    write_recording(tmp_path / "in.h5", source, history())
    aecli("detect-hits", tmp_path / "in.h5", "-o", out)
    assert meta(out).detection == live
    aecli("detect-hits", tmp_path / "in.h5", "-o", out, "--lowpass-hz", 3e5)
    assert meta(out).detection.noise[0].zero_count == 0


def test_first_hits_of_an_instrument(aecli, instrument, out):
    aecli("detect-hits", instrument, "-o", out, "--first-hits", 2)
    assert stored(out)[0]["grade"].tolist() == ["a", "b"]


def test_a_new_threshold_searches_each_whole_waveform(aecli, instrument, out):
    result = aecli("detect-hits", instrument, "-o", out, "--threshold-db", 50, "--hdt-us", 200)
    assert "2 of 6 hits have no complete waveform" in result.err
    (old, old_volts), (new, _) = stored(instrument), stored(out)
    assert "".join(new["grade"]) == "bccdef"
    assert new["hit_id"][[0, 1, 3, 4, 5]].tolist() == old["hit_id"][1:].tolist()
    assert new["hit_id"][2] not in old["hit_id"]
    assert new["time_s"][2] - new["time_s"][1] == pytest.approx(600e-6, abs=2e-6)
    np.testing.assert_allclose(new["threshold_v"], [316.2e-6] * 4 + [100e-6] * 2, rtol=1e-3)
    np.testing.assert_equal(new["amplitude_db"], [np.nan] * 4 + [74, 70])
    crossings = np.flatnonzero(abs(old_volts[1]) >= 316.2e-6)
    assert new["hit_samples"][0] == np.ptp(crossings) + 1


def test_rows_with_an_offset_and_no_threshold(aecli, tmp_path, out):
    rows = [with_bursts(2000, {start: 900}, offset=2048) for start in (300, 800)]
    source = hits_file(tmp_path / "in.h5", {}, Waveforms.from_rows(rows, 1e6, 1e-6))
    for flags in (["--threshold-db", 40], ["--method", "floating"], ["--method", "sta-lta"]):
        aecli("detect-hits", source, "-o", out, *flags)
        aecli("extract", out, "-o", tmp_path / "features.h5")
        table = stored(tmp_path / "features.h5")[0]
        np.testing.assert_allclose(table["arrival_s"], [300e-6, 800e-6], atol=6e-6)
        np.testing.assert_allclose(table["peak_amplitude_v"], 900e-6, rtol=0.04)


def test_a_filter_alone_keeps_rows_whole(aecli, tmp_path, out):
    rows = [with_bursts(2000, {300: 900}) + np.linspace(0, 5000, 2000), np.full(2000, np.nan)]
    source = hits_file(tmp_path / "in.h5", {}, Waveforms.from_rows(rows, 1e6, 1e-6))
    aecli("detect-hits", source, "-o", out, "--highpass-hz", 2e4)
    volts = stored(out)[1]
    assert [len(each) for each in volts] == [2000, 2000]
    assert abs(volts[0]).max() == pytest.approx(900e-6, rel=0.15)


def test_windows_of_stored_waveforms(aecli, instrument, out):
    aecli("detect-hits", instrument, "-o", out, "--method", "windows", "--window-samples", 1000)
    table, volts = stored(out)
    assert "".join(table["grade"]) == "aabbccddee"
    assert len(set(table["hit_id"])) == 10
    np.testing.assert_equal(volts[3], stored(instrument)[1][1][1000:])


def test_a_table_passes_through_or_is_thinned_by_amplitude(aecli, tmp_path, out):
    source = hits_file(tmp_path / "in.h5", {"amplitude_db": [41.0, 50, 60], "counts": [1, 5, 9]})
    for flags in (["--method", "floating"], ["--highpass-hz", 1e4], ["--hdt-us", 100]):
        assert "without waveforms" in aecli("detect-hits", source, "-o", out, *flags, code=2).err
    aecli("detect-hits", source, "-o", out)
    np.testing.assert_equal(stored(out), stored(source))
    aecli("detect-hits", source, "-o", out, "--threshold-db", 50)
    assert stored(out)[0]["counts"].tolist() == [5, 9]
    assert "60.0 dB" in aecli("detect-hits", source, "-o", out, "--threshold-db", 70, code=1).err


def test_each_isolated_hit_of_a_simulated_specimen_is_found_once(aecli, tmp_path, out):
    aecli("simulate", tmp_path / "study")
    specimen = pd.read_csv(tmp_path / "study/manifest.csv").iloc[0]
    aecli("acquire", tmp_path / "study" / specimen["file"], "-o", tmp_path / "in.h5")
    aecli("detect-hits", tmp_path / "in.h5", "-o", out, "--threshold-db", 40)
    found = stored(out)[0]["time_s"]
    truth = pd.read_csv(tmp_path / "study/true_hits.csv")
    truth = truth[truth["specimen"] == specimen["specimen"]].sort_values("time_s")
    gaps = np.diff(truth["time_s"], prepend=-1, append=np.inf)
    isolated = truth[(np.minimum(gaps[:-1], gaps[1:]) > 3e-3) & (truth["amplitude_db"] >= 46)]
    assert len(isolated) > 10
    for time_s in isolated["time_s"]:
        assert np.count_nonzero((found > time_s - 1e-4) & (found < time_s + 2e-3)) == 1


def test_the_measured_bearing_matches_a_plain_search(aecli, data, tmp_path, out):
    source = tmp_path / "in.h5"
    aecli("acquire", data / "vallen/bearing/bearing.tradb", "-o", source)
    aecli("detect-hits", source, "-o", out, "--threshold-db", 60)
    with RecordingFile(source) as recording:
        counts = recording.read(0, recording.samples, 0)
        volts = (counts - np.median(counts)) * recording.signal.volts_per_count[0]
        start_s = recording.spans()[0][2]
    table = stored(out)[0]
    table["time_s"] = (table["time_s"] - start_s) / 2  # sampled every 2 µs
    assert spans(table) == group((abs(volts) >= 1e-3).tolist(), 125, 0, 50_000)
