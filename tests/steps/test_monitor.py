"""`monitor` against the steps that it stands for. Only the Vallen files are measured."""

import json
import shutil
import signal
import sqlite3
import threading
import time

import numpy as np
import pytest
import soundfile

import aecli as api
from aecli.errors import AecliError
from aecli.settings.monitor import MonitorSettings
from aecli.simulation.device import RawDevice, SpotWaveDevice
from aecli.sources import wav
from aecli.sources.live import following, vallen
from aecli.steps.live.monitor import monitor
from aecli.steps.live.status import RaisedAlarm
from aecli.store.hits import HitsFile
from aecli.store.live import UNFINISHED
from tests.devices import PATIENT, has_content, loop, needs_posix, plugged, running, wait_until

SCALE = api.AcquireSettings(volts_per_count=1.74e-6)
RAW = ("--sample-rate-hz", 1e6, "--volts-per-count", 1.74e-6, *PATIENT)
PLA = "pla-tension/Datos_EA/P90_A2/P90_A2"


def table_of(path):
    with HitsFile(path, "features") as file:
        return file.table()


def by_steps(source, folder, settings=api.AcquireSettings(), detect=api.DetectSettings()):
    api.acquire(source, folder / "acquired.h5", settings)
    api.detect_hits(folder / "acquired.h5", folder / "hits.h5", detect)
    api.extract(folder / "hits.h5", folder / "features.h5")
    return table_of(folder / "features.h5")


def assert_same(path, expected):
    found = table_of(path)
    assert len(expected["time_s"]) > 3
    for name, column in expected.items():
        if column.dtype.kind == "f":
            np.testing.assert_allclose(found[name], column, rtol=1e-9, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], column, err_msg=name)


@pytest.fixture
def recording(tmp_path):
    samples = np.stack([loop(), np.roll(loop(), 9) // 2], axis=1)
    soundfile.write(tmp_path / "core.wav", samples, 1_000_000)
    return tmp_path / "core.wav"


@pytest.fixture
def model(recording, tmp_path):
    """Tells the early hits of the recording from the late ones."""
    by_steps(recording, tmp_path, SCALE)
    (tmp_path / "stages.csv").write_text(
        "specimen,stage,start_s,end_s\ncore,early,0,1\ncore,late,1,9"
    )
    api.label(
        tmp_path / "features.h5",
        tmp_path / "staged.h5",
        api.LabelSettings(stages=tmp_path / "stages.csv"),
    )
    settings = api.SvmSettings(target="stage", split="random", features=("time_s", "counts"))
    api.train_svm([tmp_path / "staged.h5"], tmp_path / "model.h5", settings)
    return tmp_path / "model.h5"


@pytest.mark.parametrize(("block", "replay"), [(2**21, None), (10_001, None), (2**21, 20)])
def test_a_recording_gives_the_numbers_of_the_steps(
    recording, tmp_path, monkeypatch, block, replay
):
    expected = by_steps(recording, tmp_path, SCALE)
    monkeypatch.setattr(wav, "BLOCK_SAMPLES", block)
    settings = MonitorSettings(replay=replay, keep_hits=tmp_path / "kept.h5")
    monitor(recording, tmp_path / "live.h5", settings, acquire=SCALE)
    assert_same(tmp_path / "live.h5", expected)
    api.extract(tmp_path / "kept.h5", tmp_path / "again.h5")
    assert_same(tmp_path / "again.h5", expected)


def test_predictions_and_alarms_are_printed_and_stored(aecli, recording, model, tmp_path):
    path, alarm = tmp_path / "live.h5", "predicted == late"
    flags = ("--volts-per-count", 1.74e-6, "--model", model, "--hold-s", 0.2)
    result = aecli("monitor", recording, "-o", path, *flags, "--alarm", alarm)
    lines = [json.loads(line) for line in result.out.splitlines()]
    (raised,) = [line for line in lines if "alarm" in line]
    assert raised["alarm"] == alarm and raised["time_s"] == pytest.approx(1.2, abs=0.1)
    assert (lines[-1]["predicted"], lines[-1]["raised"]) == ("late", [alarm])
    assert [each["hit_rate_hz"] for each in lines[-1]["channels"]] == pytest.approx([61, 61], abs=3)

    predicted = api.predict(model, [tmp_path / "features.h5"], tmp_path / "predictions.h5").hits
    assert_same(path, {name: predicted[name] for name in ("time_s", "predicted", "familiar")})
    table = table_of(path)
    assert table["time_s"][table["alarm"] == alarm].tolist() == [raised["time_s"]]
    assert api.read_table(path, table="alarms")["time_s"].tolist() == [raised["time_s"]]
    api.predict(model, [path], tmp_path / "predictions.h5")

    assert (
        "Use 'late'"
        in aecli(
            "monitor", recording, "-o", path, *flags, "--alarm", "predicted == lte", code=2
        ).err
    )
    error = aecli(
        "monitor",
        recording,
        "-o",
        tmp_path / "no.h5",
        *flags,
        "--alarm",
        alarm,
        "--threshold-db",
        50,
        code=1,
    ).err
    assert "differs from the model's training data" in error and not (tmp_path / "no.h5").exists()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--alarm", "amplitude > 3"), "Use 'amplitude_db'"),
        (("--alarm", "predicted == yield"), "Give --model"),
        (("--alarm", "__import__('os')"), "is not a condition"),
        (("--hold-s", 3), "--hold-s does nothing"),
        (("--duration-s", 3), "--duration-s does nothing"),
        (("--sheet", "AE"), "--sheet does nothing"),
        (("--follow",), "cannot be followed"),
        (("--threshold-db", 120), "no hit"),
    ],
)
def test_what_cannot_work_is_refused_and_leaves_nothing(aecli, recording, tmp_path, flags, words):
    arguments = ("monitor", recording, "-o", tmp_path / "a.h5", "--volts-per-count", 1.74e-6)
    code = 1 if "amplitude_db" in words or "hit" in words else 2
    assert words in aecli(*arguments, *flags, code=code).err
    assert list(tmp_path.iterdir()) == [recording]


def test_settings_come_from_the_tables_of_the_steps(aecli, recording, tmp_path):
    config = tmp_path / "aecli.toml"
    config.write_text("[acquire]\nvolts_per_count = 1.74e-6\n[detect-hits]\nthreshold_db = 50\n")
    aecli("monitor", recording, "-o", tmp_path / "live.h5", "--config", config, "--hdt-us", 100)
    detect = api.DetectSettings(threshold_db=50, hdt_us=100)
    assert_same(tmp_path / "live.h5", by_steps(recording, tmp_path, SCALE, detect))


def test_hits_are_filtered_before_their_history_is_taken(recording, tmp_path):
    keep = api.FilterSettings(keep=("amplitude_db > 50", "channel == 1"))
    monitor(recording, tmp_path / "live.h5", acquire=SCALE, filter=keep)
    whole = by_steps(recording, tmp_path, SCALE)
    api.filter(tmp_path / "features.h5", tmp_path / "kept.h5", keep)
    assert_same(tmp_path / "live.h5", kept := table_of(tmp_path / "kept.h5"))
    assert len(kept["time_s"]) < len(whole["time_s"]) / 2


@pytest.mark.parametrize("threshold_db", [None, 45])
def test_a_finished_vallen_file_gives_the_numbers_of_the_steps(data, tmp_path, threshold_db):
    source, detect = data / f"{PLA}.pridb", api.DetectSettings(threshold_db=threshold_db)
    monitor(source, tmp_path / "live.h5", MonitorSettings(replay=500), detect=detect)
    assert_same(tmp_path / "live.h5", by_steps(source, tmp_path, detect=detect))


class Writer:
    """Writes a measured Vallen file again, row by row, and never waits for a lock."""

    def __init__(self, original, path, journal):
        self.table = "ae_data" if path.suffix == ".pridb" else "tr_data"
        self.info = self.table.replace("data", "globalinfo")
        self.file = sqlite3.connect(
            shutil.copyfile(original, path), timeout=0, isolation_level=None
        )
        self.file.execute(f"PRAGMA journal_mode = {journal}")
        self.rows = self.file.execute(f"SELECT * FROM {self.table} ORDER BY rowid").fetchall()
        self.file.execute(f"DELETE FROM {self.table}")
        self.set_status(2)

    def set_status(self, status):
        self.file.execute(f"UPDATE {self.info} SET Value = ? WHERE Key = 'FileStatus'", [status])

    def write(self, count):
        rows, self.rows = self.rows[:count], self.rows[count:]
        self.file.execute("BEGIN EXCLUSIVE")
        for row in rows:
            self.file.execute(f"INSERT INTO {self.table} VALUES ({','.join('?' * len(row))})", row)
        time.sleep(0.01)
        self.file.execute("COMMIT")


def in_background(*arguments, **settings):
    thread = threading.Thread(target=monitor, args=arguments, kwargs=settings, daemon=True)
    thread.start()
    return thread


@pytest.mark.parametrize(
    ("stem", "journal"), [(PLA, "WAL"), (PLA, "DELETE"), ("vallen/bearing/bearing", "WAL")]
)
def test_a_vallen_file_is_followed_while_it_is_written(data, tmp_path, monkeypatch, stem, journal):
    monkeypatch.setattr(vallen, "_PATIENCE_S", 120)
    paths = [tmp_path / "core.pridb", tmp_path / "core.tradb"]
    hits, waves = (Writer(data / f"{stem}{path.suffix}", path, journal) for path in paths)
    kept, step = tmp_path / "signal.h5" if "bearing" in stem else None, len(hits.rows) // 10
    detect = (
        api.DetectSettings(method="windows", window_samples=2**14) if kept else api.DetectSettings()
    )
    thread = in_background(
        paths[0], tmp_path / "live.h5", MonitorSettings(keep_signal=kept), detect=detect
    )
    while hits.rows or waves.rows:
        if len(hits.rows) < 3 * step:
            wait_until(lambda: has_content(tmp_path / "live.h5") or not thread.is_alive())
        hits.write(step)
        waves.write(step * 2 // 3)  # they lag behind
    for writer in (hits, waves):
        writer.set_status(0)
    thread.join(120)
    for writer in (hits, waves):
        writer.file.close()
    assert {path.name for path in tmp_path.glob("core*")} == {"core.pridb", "core.tradb"}
    assert_same(tmp_path / "live.h5", by_steps(kept or paths[0], tmp_path, detect=detect))
    if kept:
        api.acquire(paths[0], tmp_path / "whole.h5")
        for path in (kept, tmp_path / "whole.h5"):
            api.export(path, path.with_suffix(".npy"))
        np.testing.assert_array_equal(
            np.load(tmp_path / "signal.npy"), np.load(tmp_path / "whole.npy")
        )


def test_a_lasting_fault_is_not_taken_for_a_half_written_record(data, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "_PATIENCE_S", 0.2)
    settings, flags = MonitorSettings(follow=True), api.AcquireSettings(sample_rate_hz=1e6)
    with pytest.raises(AecliError, match="the source says 5000000"):
        monitor(data / f"{PLA}.pridb", tmp_path / "live.h5", settings, acquire=flags)


@needs_posix
def test_a_growing_table_is_followed_until_ctrl_c(tmp_path):
    source, path = tmp_path / "core.csv", tmp_path / "live.h5"
    rows = [f"{n / 10 - (n == 7) / 8},{n % 2 + 1},{40 + n}\n" for n in range(1, 31)]
    source.write_text("time_s,channel,amplitude_db\n" + "".join(rows[:20]) + rows[20][:-2])
    with running(
        "monitor", source, "-o", path, "--follow", "--alarm", "amplitude_db > 60"
    ) as process:
        lines = map(json.loads, process.stdout)
        next(line for line in lines if line["hits"] == 20)
        with source.open("a") as file:
            file.write(rows[20][-2:] + "".join(rows[21:]))
        assert next(line for line in lines if "alarm" in line)["since_s"] == 2.1
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert_same(path, by_steps(source, tmp_path))


def test_a_clock_that_restarts_ends_the_run_and_keeps_what_came(tmp_path):
    source, path = tmp_path / "core.csv", tmp_path / "live.h5"
    source.write_text("time_s,counts\n" + "".join(f"{n},3\n" for n in range(20)))

    def restart(news):
        if news.hits == 20:
            with source.open("a") as file:
                file.write("0.5,3\n0.6,3\n")

    with pytest.raises(AecliError, match="restarts after 19 s"):
        monitor(source, path, MonitorSettings(follow=True), show=restart)
    assert len(table_of(path)["time_s"]) == 20


def test_a_followed_table_may_reach_its_later_run_after_many_polls(tmp_path):
    source, times_s = tmp_path / "core.csv", [*range(12_000), 1, 2, 3]
    source.write_text("time_s,counts\n" + "".join(f"{time_s},3\n" for time_s in times_s))

    def followed(name, **flags):
        acquire = api.AcquireSettings(silence_s=0.05, **flags)
        monitor(source, tmp_path / name, MonitorSettings(follow=True), acquire=acquire)
        return table_of(tmp_path / name)["time_s"].tolist()

    assert followed("second.h5", run=2) == [1, 2, 3]
    assert followed("both.h5", join="time", offset_s=(12_000,)) == [
        *range(12_000),
        12_001,
        12_002,
        12_003,
    ]
    with pytest.raises(AecliError, match="has no run 3"):
        followed("third.h5", run=3)


@needs_posix
def test_a_device_gives_the_numbers_of_the_steps_despite_a_stuck_display(tmp_path):
    kept, shown = tmp_path / "signal.h5", []

    def stuck(news):
        shown.append(news)
        wait_until(lambda: port.stop.is_set() or ended(tmp_path / "live.h5"))

    settings = MonitorSettings(keep_signal=kept, alarm=("recent_events > 9",), hold_s=0)
    flags = api.AcquireSettings(
        sample_rate_hz=1e6, volts_per_count=1.74e-6, duration_s=1, silence_s=120
    )
    with plugged(RawDevice(loop(), 1e6, 1)) as port:
        result = monitor(port.name, tmp_path / "live.h5", settings, acquire=flags, show=stuck)
    assert (result.losses, api.info(kept)["samples"]) == ({}, 10**6)
    assert [news for news in shown if isinstance(news, RaisedAlarm)] == list(result.alarms) != []
    assert_same(tmp_path / "live.h5", by_steps(kept, tmp_path))


def ended(path):
    return has_content(path) and UNFINISHED.encode() not in path.read_bytes()


@needs_posix
def test_a_spotwave_gives_the_numbers_of_the_steps(aecli, tmp_path):
    flags = ("--protocol", "spotwave", "--threshold-db", 50, "--duration-s", 0.5, *PATIENT)
    with plugged(SpotWaveDevice(loop())) as port:
        aecli(
            "monitor",
            port.name,
            "-o",
            tmp_path / "live.h5",
            "--keep-hits",
            tmp_path / "kept.h5",
            *flags,
        )
    assert_same(tmp_path / "live.h5", by_steps(tmp_path / "kept.h5", tmp_path))


@needs_posix
@pytest.mark.parametrize(
    ("how", "code", "why"), [("kill", -9, UNFINISHED), ("cable", 1, "the device was disconnected")]
)
def test_the_output_survives(tmp_path, how, code, why):
    path = tmp_path / "live.h5"
    with (
        plugged(RawDevice(loop(), 1e6, 1)) as port,
        running("monitor", port.name, "-o", path, *RAW) as process,
    ):
        wait_until(lambda: has_content(path))
        process.kill() if how == "kill" else port.stop.set()
        process.communicate()
    with HitsFile(path, "features") as file:
        assert (process.returncode, file.meta.ended, file.simulated) == (code, why, True)
        assert np.isfinite(file.table()["peak_frequency_hz"]).all()
