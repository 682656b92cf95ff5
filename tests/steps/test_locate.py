"""pick, calibrate and locate as commands: from each kind of source to events."""

import base64
import importlib
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from aecli import read_table
from aecli.records.location import Calibration
from aecli.records.signals import Waveforms
from aecli.simulation import core
from aecli.simulation.presets import PRESETS
from aecli.steps.location import event_hits
from aecli.store.events import EventsFile
from aecli.store.files import StoredFile
from benchmarks import location
from benchmarks.trials import runner
from tests.builders import hits_file
from tests.events.cores import inner_sources, surface_sources, travel_s

RATE_HZ = 4e6
XYZ = ["x_m", "y_m", "z_m"]
SOURCES = inner_sources(12)
CORE = "--sensors", "sensors.csv", "--cylinder-mm", "50,100"
LOCATE = "locate", "hits.h5", "-o", "events.h5", *CORE, "--velocity-m-s", 4500


def save_places(path, points, key="channel"):
    frame = pd.DataFrame(np.asarray(points) * 1e3, columns=["x_mm", "y_mm", "z_mm"])
    frame.set_axis(frame.index + 1).to_csv(path, index_label=key)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_places("sensors.csv", core.SENSORS)
    return tmp_path


def picks(times_s, **columns):
    """A table of picks, with event n at n seconds."""
    event, channel = np.indices(times_s.shape).reshape(2, -1) + 1
    table = {"event": event, "channel": channel, "time_s": event + times_s.ravel()}
    return pd.DataFrame(table | columns).dropna(subset="time_s").sort_values("time_s")


def acquire_picks(aecli, table):
    table.to_csv("picks.csv", index=False)
    aecli("acquire", "picks.csv", "-o", "hits.h5")


def records(mechanism="tensile"):
    """Volts, shaped (event, channel, sample). Each source emits at sample 300."""
    random = np.random.default_rng(0)
    made = random.normal(0, 10e-6, (len(SOURCES), 8, 900))
    for record, place in zip(made, SOURCES, strict=True):
        event = {"time_s": 0, "amplitude_db": 80, "frequency_hz": 4e5, "mechanism": mechanism}
        event |= {"rise_s": 1e-5, "decay_s": 1e-5} | dict(zip(XYZ, place, strict=True))
        volts = core.signals(random, PRESETS["core"].instrument, event)
        record[:, 300 : 300 + volts.shape[1]] += volts
    return made.astype(np.float32)


def assert_located(within_m, sources=SOURCES):
    events = read_table("events.h5")
    assert events["event"].tolist() == list(range(1, len(sources) + 1))
    assert set(events["status"]) == {"located"}
    assert np.linalg.norm(events[XYZ] - sources, axis=1).max() < within_m
    return events


def test_an_array_of_records_is_picked_and_located(aecli):
    volts = records()
    volts[:, 1] *= -1
    volts[0, 7] = np.random.default_rng(1).normal(0, 10e-6, 900)  # it heard nothing
    np.save("records.npy", volts)
    aecli("acquire", "records.npy", "-o", "raw.h5", "--sample-rate-hz", RATE_HZ)
    assert "95 of 96" in aecli("pick", "raw.h5", "-o", "hits.h5", "--inverted-channels", 2).out
    hits = read_table("hits.h5").drop(7)
    expected_s = np.delete(300 / RATE_HZ + travel_s(SOURCES).ravel(), 7)
    np.testing.assert_allclose(hits["onset_time_s"], expected_s, atol=0.4e-6)
    assert (hits["first_motion_v"].dropna() > 0).all() and hits["first_motion_v"].count() > 85
    aecli(*LOCATE)
    events = assert_located(0.0015)
    assert set(events["mechanism"]) == {"tensile"} and events["sensors"][0] == 7
    np.testing.assert_allclose(events["amplitude_db"], 80, atol=0.7)
    np.testing.assert_allclose(events["time_in_record_s"], 300 / RATE_HZ, atol=0.4e-6)
    assert events["time_s"].isna().all()


@pytest.mark.parametrize("suffix", ["wav", "mseed", "sac"])
@pytest.mark.filterwarnings("ignore")
def test_files_of_events_are_located_without_pick(aecli, folder, suffix):
    (folder / "core").mkdir()
    for event, volts in enumerate(records("compaction")):
        if suffix == "wav":
            wavfile.write(f"core/{event:02}.wav", int(RATE_HZ), volts.T)
            continue
        obspy = pytest.importorskip("obspy")
        header = {"starttime": obspy.UTCDateTime(2024, 1, 1) + event, "sampling_rate": RATE_HZ}
        traces = [obspy.Trace(row, header | {"station": f"S{n}"}) for n, row in enumerate(volts)]
        obspy.Stream(traces).write(f"core/{event:02}-.{suffix}", suffix.upper())
    aecli("acquire", "core", "-o", "hits.h5", "--join", "events", "--volts-per-count", 1)
    aecli(*LOCATE)
    assert set(assert_located(0.0015)["mechanism"]) == {"compaction"}


def test_an_aewin_event_listing_uses_its_threshold_crossings(aecli, folder):
    lines = ["Express-8 (r) Location Version ", " ID     SSSSSSSS.mmmuuun  CH  DURATION AMP"]
    for _, hits in picks(travel_s(SOURCES)).groupby("event"):
        lines.append("* Gp# 1[2,4] x,y,z = 1.5, -20.25, 7.125, q = 1 dT[12] Src Amplitude = 62.0")
        lines += [f"* {hit.time_s:22.7f} {hit.channel:3} {150:9}  60" for hit in hits.itertuples()]
    (folder / "listing.TXT").write_text("\n".join(lines) + "\n")
    aecli("acquire", "listing.TXT", "-o", "hits.h5")
    aecli(*LOCATE)
    distances_m = np.linalg.norm(SOURCES[:, None] - core.SENSORS, axis=2)
    expected_db = 60 + 10 * np.log10(np.mean((distances_m / 0.01) ** 2, axis=1))
    np.testing.assert_allclose(assert_located(0.001)["amplitude_db"], expected_db, atol=0.1)


def test_the_simulated_core_goes_from_its_recording_to_events_on_its_fault(aecli):
    aecli("simulate", "s", "--study", "core", "--specimens", 1, "--hits", 80)
    config, manifest = ("--config", "s/aecli.toml"), ("--manifest", "s/manifest.csv")
    aecli("acquire", "s/recordings/sim_core_1.flac", "-o", "recording.h5")
    aecli("detect-hits", "recording.h5", "-o", "raw.h5", *config)
    aecli("label", "raw.h5", "-o", "hits.h5", *manifest, *config)
    aecli("locate", "hits.h5", "-o", "events.h5", *manifest, *config)
    truth, events = pd.read_csv("s/true_events.csv"), read_table("events.h5")
    both = pd.merge_asof(events.query("status == 'located'"), truth, on="time_s",
                         direction="nearest", suffixes=("", "_true"))  # fmt: skip
    miss_m = np.linalg.norm(both[XYZ].to_numpy() - both[[f"{n}_true" for n in XYZ]], axis=1)
    assert len(both) > 0.8 * len(truth) and np.median(miss_m) < 0.001
    assert np.mean(miss_m < both["error_m"]) > 0.9
    assert np.mean(both["stage"] == both["stage_true"]) > 0.9
    assert both["load_n"].notna().all() and set(both["material"]) == {"core"}
    late = both.loc[both["stage"] == "post_peak", XYZ] - np.array([0, 0, 0.05])
    assert np.median(abs(late @ core.FAULT_NORMAL)) < 0.002

    aecli("filter", "events.h5", "-o", "late.h5", "--keep", "stage == post_peak")
    with EventsFile("late.h5") as file:
        assert set(file.picks(0)["event"]) == {file.table(["event"])["event"][0]}
    aecli("extract", "events.h5", "-o", "features.h5")
    aecli("summarize", "events.h5", "-o", "summary.h5")
    assert read_table("summary.h5")["peak_load_n"][0] > 0


@pytest.mark.parametrize("own_events", [False, True])
def test_batches_and_specimens_change_nothing(aecli, folder, monkeypatch, own_events):
    table = picks(travel_s(SOURCES)).drop(columns=[] if own_events else ["event"])
    table = pd.concat([table.assign(specimen=name) for name in "ab"]).sort_values("time_s")
    columns = {name: table[name].to_numpy(str if name == "specimen" else None) for name in table}
    hits_file(folder / "hits.h5", columns)
    monkeypatch.setattr(event_hits, "_BLOCK", 21)
    aecli(*LOCATE)
    for _, events in read_table("events.h5").groupby("specimen"):
        np.testing.assert_allclose(events[XYZ], SOURCES, atol=1e-5)
        np.testing.assert_allclose(events["time_s"], np.arange(1, 13), atol=1e-8)


def test_velocities_that_change_with_time(aecli, folder):
    radial = np.linspace(4800, 3700, 12)[:, None, None]
    velocity = np.concatenate([radial, radial, np.full_like(radial, 5000)], axis=2)
    acquire_picks(aecli, picks(travel_s(SOURCES, velocity=velocity)))
    (folder / "v.csv").write_text("time_s,axial_m_s,radial_m_s\n1,5000,4800\n12,5000,3700\n")
    aecli(*LOCATE[:-2], "--velocities", "v.csv")
    assert_located(1e-5)
    (folder / "v.csv").write_text("time_s,axial_m_s,radial_m_s\n100,5000,4800\n112,5000,3700\n")
    assert "clock" in aecli(*LOCATE[:-2], "--velocities", "v.csv", code=1).err


def test_unlocated_events_keep_their_rows_and_stay_out_of_paraview(aecli):
    times_s, signs = travel_s(SOURCES), np.ones((12, 8))
    times_s[0, 3:], signs[1, :3], signs[2, :6] = np.nan, -1, -1
    acquire_picks(aecli, picks(times_s, first_motion_v=signs.ravel()))
    assert "1: too few sensors" in aecli(*LOCATE).out
    events = read_table("events.h5")
    assert events["status"][0] == "too_few_sensors" and events.loc[0, XYZ].isna().all()
    assert events["polarity_class"][:4].tolist() == ["tensile", "shear", "compaction", "tensile"]
    assert events["mechanism"][:4].fillna("").tolist() == ["", "shear", "shear", "tensile"]
    assert len(read_table("events.h5", table="picks")) == 91
    assert "1 of 12 events" in aecli("info", "events.h5").out

    aecli("export", "events.h5", "-o", "events.vtp")
    points = base64.b64decode(ElementTree.parse("events.vtp").find(".//Points/DataArray").text)
    np.testing.assert_allclose(np.frombuffer(points[8:]).reshape(-1, 3), SOURCES[1:], atol=1e-5)


@pytest.mark.parametrize("own_events", [False, True])
def test_a_calibration_undoes_swaps_and_delays(aecli, own_events):
    def as_wired(sources):
        times_s = travel_s(sources, velocity=np.array([4000, 4000, 4600]))
        table = picks(times_s[:, [1, 0, 2, 3, 4, 5, 6, 7]] + np.linspace(0, 1e-6, 8))
        return table if own_events else table.drop(columns="event")

    save_places("breaks.csv", breaks := surface_sources(16), "event")
    acquire_picks(aecli, as_wired(breaks))
    said = aecli("calibrate", "hits.h5", "-o", "cal.h5", *CORE, "--sources", "breaks.csv").out
    assert "4,000 / 4,600 m/s" in said and "Channel 1 seems swapped" in said
    assert "Channel 2 seems swapped" in aecli("info", "cal.h5").out
    acquire_picks(aecli, as_wired(SOURCES))
    for sensors in (core.SENSORS, core.SENSORS[[1, 0, 2, 3, 4, 5, 6, 7]]):  # also once corrected
        save_places("sensors.csv", sensors)
        aecli(*LOCATE[:-2], "--calibration", "cal.h5")
        assert_located(2e-5)


def test_stray_events_and_a_missed_break_do_not_stop_a_calibration(aecli):
    save_places("breaks.csv", breaks := surface_sources(16), "event")
    heard = np.insert(np.delete(breaks, 11, 0), [0, 3, 8], [SOURCES[0], breaks[2], SOURCES[1]], 0)
    times_s = np.insert(travel_s(heard, scatter_s=0.1e-6), 5, [0] + [np.nan] * 7, 0)
    acquire_picks(aecli, picks(times_s).drop(columns="event"))
    said = aecli("calibrate", "hits.h5", "-o", "cal.h5", *CORE, "--sources", "breaks.csv")
    assert "3 of 18 events match no source" in said.err and "left out: 12." in said.err
    with StoredFile("cal.h5", "calibration") as stored:
        found = stored.record(Calibration)
    assert found.velocities_m_s == pytest.approx(4500, rel=0.01)
    assert len(found.sources["event"]) == 15 and np.nanmax(found.sources["miss_m"]) < 0.004


@pytest.mark.parametrize(
    ("name", "seeds"), [("errors", range(12)), ("signs", range(600)), ("mechanisms", range(8))]
)
def test_a_part_of_the_trials(name, seeds):
    subject = importlib.import_module(f"benchmarks.trials.{name}").SUBJECT
    outcomes = list(runner.run(subject, seeds).values())
    assert runner.share(outcomes, "wrong") < 0.01 and runner.share(outcomes, "right") > 0.55


@pytest.mark.parametrize(
    ("sensors", "flags", "code", "message"),
    [
        (core.SENSORS[:7], (), 1, "channel 8, which has no sensor position"),
        (core.SENSORS / 1e3, (), 1, "sensors.csv: the sensors are at most"),
        (core.SENSORS * (1, 0, 1), (), 1, "lie in one plane"),
        (core.SENSORS, ("--velocity-m-s", 9000), 1, "would fit about 4,500 m/s"),
        (core.SENSORS, ("--velocity-m-s", 4.5), 2, "at least 50"),
        (core.SENSORS, ("--cylinder-mm", "0.05,0.1"), 1, "outside the specimen"),
        (core.SENSORS, ("--cylinder-mm", "50"), 2, "DIAMETER,HEIGHT"),
        (core.SENSORS, ("--box-mm", "0,1,0,1,0,1"), 2, "only one"),
        (core.SENSORS, ("--plane-mm", "0,0,0,1"), 2, "no plane"),
        (core.SENSORS, ("--event-window-us", 30), 2, "does nothing"),
    ],
)
def test_bad_input_is_refused_and_leaves_nothing(aecli, folder, sensors, flags, code, message):
    acquire_picks(aecli, picks(travel_s(SOURCES, scatter_s=0.01e-6)))
    save_places("sensors.csv", sensors)
    assert message in aecli(*LOCATE, *flags, code=code).err
    assert {path.name for path in folder.iterdir()} == {"sensors.csv", "picks.csv", "hits.h5"}


def test_a_guard_sensor_needs_no_place_and_picks_need_no_picking(aecli):
    acquire_picks(aecli, picks(travel_s(SOURCES)))
    save_places("sensors.csv", core.SENSORS[:7])
    aecli(*LOCATE, "--ignore-channels", 8)
    assert set(assert_located(1e-5)["sensors"]) == {7}
    assert "no waveforms" in aecli("pick", "hits.h5", "-o", "picked.h5", code=1).err


def test_the_targets_on_measured_rock(data, folder):
    block, fault, granite = (run(data / name, folder) for name, run in location.SETS.items())
    assert (
        block["median error in the box, mm"] <= 8 and block["median error on the plane, mm"] <= 4.9
    )
    assert block["held by the radius in the box, %"] >= 85
    assert fault["picks within 1 µs, %"] >= 92
    assert fault["median distance, mm"] <= 3 and fault["within 10 mm, %"] >= 85
    assert granite["median distance as picked, mm"] <= 0.8
    assert granite["median distance with late picks, mm"] <= 1.2


def test_records_that_detect_hits_has_cut_keep_their_onsets(aecli):
    np.save("records.npy", records())
    aecli("acquire", "records.npy", "-o", "raw.h5", "--sample-rate-hz", RATE_HZ)
    aecli("detect-hits", "raw.h5", "-o", "hits.h5", "--threshold-db", 45)
    aecli(*LOCATE)
    assert_located(0.0015)


def test_waveforms_without_a_pretrigger_use_their_threshold_crossing(aecli, folder):
    table = picks(travel_s(SOURCES), threshold_v=0.1)
    ringing = np.cos(np.arange(500) / 3) * np.exp(-np.arange(500) / 100)
    waveforms = Waveforms.from_rows([ringing] * len(table), RATE_HZ)
    hits_file(folder / "hits.h5", dict(table.items()), waveforms)
    aecli(*LOCATE)
    assert_located(1e-5)


def test_cut_files_and_files_of_another_kind_are_refused(aecli, folder):
    save_places("breaks.csv", SOURCES, "event")
    acquire_picks(aecli, picks(travel_s(SOURCES)))
    aecli("calibrate", "hits.h5", "-o", "cal.h5", *CORE, "--sources", "breaks.csv")
    aecli(*LOCATE)
    again = "locate", "hits.h5", "-o", "again.h5", "--calibration"
    assert "a calibration file is needed" in aecli(*again, "events.h5", code=1).err
    for path in (folder / "cal.h5", folder / "events.h5"):
        path.write_bytes(path.read_bytes()[:-2000])
    assert "cut short" in aecli(*again, "cal.h5", code=1).err
    assert "cut short" in aecli("export", "events.h5", "-o", "events.vtp", code=1).err
    assert not list(folder.glob("again*")) and not list(folder.glob("*.vtp"))
