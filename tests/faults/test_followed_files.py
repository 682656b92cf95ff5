"""What may befall a file while `monitor` follows it. The Vallen files are measured."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import aecli as api
from aecli.errors import AecliError
from aecli.settings.monitor import MonitorSettings
from aecli.sources.live import following, vallen
from aecli.sources.tables import growing
from aecli.steps.live.status import Status
from tests.steps.test_monitor import PLA, Writer

FOLLOW, BRIEFLY = MonitorSettings(follow=True), api.AcquireSettings(duration_s=1e-3)
LONGER = "pla-tension/Datos_EA/P0_2/P0_2"


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(following, "_PATIENCE_S", 0.3)
    monkeypatch.setattr(vallen, "_PARTNER_WAIT_S", 0)
    monkeypatch.setattr(following, "FILE_SILENCE_S", 60)  # a failed test ends too


def once_at(hits, action):
    """A display that does `action` when it first shows so many hits."""
    actions = [action]
    return lambda news: (
        isinstance(news, Status) and news.hits >= hits and actions and actions.pop()()
    )


def copied(data, stem, folder):
    return [
        shutil.copyfile(data / f"{stem}{end}", folder / f"core{end}")
        for end in (".pridb", ".tradb")
    ]


def change(path, statement):
    with closing(sqlite3.connect(path)) as file:
        file.executescript(statement)


@pytest.mark.parametrize("which", [0, 1])
@pytest.mark.parametrize(
    ("how", "finding"),
    [
        ("longer", "was replaced by another test"),
        ("longer, with the same id", "was replaced by another test"),
        ("the same times", "was replaced by another test"),
        ("shorter", "was replaced by another test, or shortened"),
        ("cut", "was cut short"),
        ("emptied", "was removed or emptied"),
        ("removed", "was removed or emptied"),
    ],
)
def test_a_vallen_file_that_is_lost_ends_the_run_with_its_own_hits(
    data, tmp_path, caplog, which, how, finding
):
    caplog.set_level("INFO", "aecli")
    files, other = copied(data, PLA, tmp_path), tmp_path / "other"
    path, table = files[which], ("ae", "tr")[which]
    last_hit = "SELECT max(SetID) FROM ae_data WHERE SetType = 2"
    change(files[0], f"DELETE FROM ae_data WHERE SetID > ({last_hit})")  # the test is under way
    api.acquire(files[0], tmp_path / "whole.h5")
    times_s = api.read_table(tmp_path / "whole.h5")["time_s"].tolist()
    shutil.copyfile(data / f"{LONGER}{path.suffix}" if "longer" in how else path, other)
    if "same id" in how:
        own = f"SELECT Value FROM own.{table}_globalinfo WHERE Key = 'FileID'"
        update = f"UPDATE {table}_globalinfo SET Value = ({own}) WHERE Key = 'FileID'"
        change(other, f"ATTACH '{path}' AS own; {update}")
    elif how == "the same times":
        change(other, f"UPDATE {table}_data SET {('Amp = Amp + 1', 'Data = zeroblob(9)')[which]}")
    elif how == "shorter":
        change(other, f"DELETE FROM {table}_data WHERE rowid > 50")
    elif how in ("cut", "emptied"):
        other.write_bytes(other.read_bytes()[: 20_000 * (how == "cut")])
    lose = path.unlink if how == "removed" else lambda: other.replace(path)
    with pytest.raises(AecliError, match=finding) as caught:
        api.monitor(files[0], tmp_path / "live.h5", FOLLOW, show=once_at(len(times_s), lose))
    assert str(caught.value.file) == str(path)
    assert api.read_table(tmp_path / "live.h5")["time_s"].tolist() == times_s
    assert finding in api.info(tmp_path / "live.h5")["ended"]
    assert f"{len(times_s)} hits are saved in {tmp_path / 'live.h5'}" in caplog.text


def test_hits_that_wait_for_their_waveforms_outlive_the_file(data, tmp_path):
    pridb, tradb = copied(data, PLA, tmp_path)
    change(tradb, "DELETE FROM tr_data WHERE TRAI > 90")
    with pytest.raises(AecliError, match="removed"):
        api.monitor(pridb, tmp_path / "live.h5", FOLLOW, show=once_at(1, tradb.unlink))
    facts = api.info(tmp_path / "live.h5")
    assert (facts["hits"], facts["losses"]) == (95, {"lost_waveforms": 5})


DAMAGE = ["Data = substr(Data, 1, 500)", "SampleRate = 0", "ParamID = 999", "DataFormat = 7"]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("has_pridb", [True, False])
def test_a_damaged_waveform_costs_only_itself(data, tmp_path, caplog, damage, has_pridb):
    pridb, tradb = copied(data, PLA, tmp_path)
    change(tradb, f"UPDATE tr_data SET {damage} WHERE TRAI = 9")
    if not has_pridb:
        pridb.unlink()
    done = api.monitor(tradb, tmp_path / "live.h5", FOLLOW, acquire=BRIEFLY)
    assert done.losses == {"lost_waveforms": 1} and "a waveform is damaged" in caplog.text
    assert done.hits == (95 if has_pridb or damage.startswith("Data") else 94)
    with pytest.raises(AecliError, match="waveform 9"):
        api.acquire(tradb, tmp_path / "whole.h5")


@pytest.mark.parametrize("damage", DAMAGE[:2])
def test_a_damaged_record_is_a_gap_in_a_continuous_signal(data, tmp_path, damage):
    pridb, tradb = copied(data, "vallen/bearing/bearing", tmp_path)
    change(
        tradb, f"DELETE FROM tr_data WHERE rowid > 20; UPDATE tr_data SET {damage} WHERE rowid = 9"
    )
    with closing(sqlite3.connect(tradb)) as file:
        (sound,) = file.execute("SELECT sum(Samples) FROM tr_data WHERE rowid != 9").fetchone()
    settings = MonitorSettings(follow=True, keep_signal=tmp_path / "signal.h5")
    detect = api.DetectSettings(method="windows", window_samples=2**14)
    done = api.monitor(pridb, tmp_path / "live.h5", settings, acquire=BRIEFLY, detect=detect)
    assert done.losses == {"lost_waveforms": 1}
    assert api.info(tmp_path / "signal.h5")["samples"] == sound


def test_a_vallen_file_that_comes_back_is_followed_on(data, tmp_path, monkeypatch):
    pridb = shutil.copyfile(whole := data / f"{PLA}.pridb", tmp_path / "core.pridb")
    last_rows, poll = [60, 30, 30, 10**6], vallen.VallenFollower.poll

    def save_and_poll(self, last):
        if last_rows:
            shutil.copyfile(whole, pridb)
            change(pridb, f"DELETE FROM ae_data WHERE SetID > {last_rows.pop(0)}")
        return poll(self, last)

    monkeypatch.setattr(vallen.VallenFollower, "poll", save_and_poll)
    monkeypatch.setattr(following, "_PATIENCE_S", 60)
    assert api.monitor(pridb, tmp_path / "live.h5", FOLLOW, acquire=BRIEFLY).hits == 95


def test_a_run_whose_time_is_up_still_reads_what_is_there(data, tmp_path, monkeypatch):
    monkeypatch.setattr(vallen, "_POLL_ROWS", 10)
    monkeypatch.setattr(growing, "_HEAD_BYTES", 100)
    (table := tmp_path / "a.csv").write_text(rows(0, 95, "time_s,amplitude_db\n"))
    for source in (copied(data, PLA, tmp_path)[0], table):
        assert api.monitor(source, f"{source}.h5", FOLLOW, acquire=BRIEFLY).hits == 95


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_acquire_reads_the_last_commit_of_a_locked_pridb(aecli, data, tmp_path, journal):
    writer = Writer(data / f"{PLA}.pridb", tmp_path / "core.pridb", journal)
    writer.write(len(writer.rows))
    writer.file.executescript("PRAGMA cache_size = 0; BEGIN EXCLUSIVE; DELETE FROM ae_data")
    with closing(writer.file):
        result = aecli("acquire", tmp_path / "core.pridb", "-o", tmp_path / "a.h5")
        writer.file.execute("COMMIT")
    assert api.info(tmp_path / "a.h5")["hits"] == 95 and "marked as recording" in result.err


def rows(first, end, header=""):
    return header + "".join(f"{n},{40 + n}\n" for n in range(first, end))


def test_a_bad_cell_is_counted_and_shown_and_the_alarms_go_on(aecli, tmp_path):
    (table := tmp_path / "a.csv").write_text(
        rows(0, 20, "time_s,amplitude_db\n") + "20,6O\n" + rows(21, 40)
    )
    flags = ("--follow", "--duration-s", 1e-3, "--alarm", "amplitude_db > 70")
    result = aecli("monitor", table, "-o", tmp_path / "live.h5", *flags)
    assert "line 22 has '6O' under 'amplitude_db'" in result.err
    assert "39 hits, 1 alarm, bad rows: 1" in result.err and '"bad_rows": 1' in result.out
    assert api.info(tmp_path / "live.h5")["losses"] == {"bad_rows": 1}


def test_the_rows_before_a_restart_of_the_clock_are_kept(tmp_path):
    (table := tmp_path / "a.csv").write_text(rows(0, 20, "time_s,amplitude_db\n") + rows(0, 20))
    with pytest.raises(AecliError, match="restarts after 19 s"):
        api.monitor(table, tmp_path / "live.h5", FOLLOW)
    assert api.read_table(tmp_path / "live.h5")["time_s"].tolist() == list(range(20))


def test_a_table_is_waited_for_while_it_is_saved_anew(tmp_path, monkeypatch):
    header, poll = "time_s,amplitude_db\n", growing.GrowingTable.poll
    (table := tmp_path / "a.csv").write_text(header)
    saves = [rows(0, 20, header), None, "", rows(0, 5, header), rows(0, 30, header)]

    def save_and_poll(self, last):
        table.unlink(missing_ok=True)
        if saves and (text := saves.pop(0)) is not None:
            table.write_text(text)
        return poll(self, last)

    monkeypatch.setattr(growing.GrowingTable, "poll", save_and_poll)
    monkeypatch.setattr(following, "_PATIENCE_S", 2)
    with pytest.raises(AecliError, match=r"a\.csv: was removed"):
        api.monitor(table, tmp_path / "live.h5", FOLLOW)
    assert api.read_table(tmp_path / "live.h5")["time_s"].tolist() == list(range(30))
