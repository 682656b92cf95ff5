"""What `monitor` settles before the first hit: its alarms, its output, and whether to follow."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest

import aecli as api
from aecli.cli.live import _prediction
from aecli.errors import AecliError
from aecli.settings.monitor import MonitorSettings
from tests.devices import running

SVM = Path(__file__).parents[1] / "schema_1" / "svm.h5"


def write_old(file):
    """Twenty hits, in a file that has been still for a minute."""
    file.write("time_s,amplitude_db\n" + "".join(f"{n},70\n" for n in range(20)))
    file.flush()
    os.utime(file.name, (time.time() - 60,) * 2)


@pytest.fixture
def table(tmp_path):
    with (tmp_path / "core.csv").open("w") as file:
        write_old(file)
    return tmp_path / "core.csv"


@pytest.mark.parametrize(
    ("alarm", "words"),
    [
        ("recent_30_rate > 3", "Use 'recent_30_rate_hz'"),
        ("counts == many", "holds numbers"),
        ("probability_hrad > 0.5", "Use 'probability_hard'"),
        ("predicted > 3", "holds text"),
        ("familiar == false", "gives no 'familiar'"),
    ],
)
def test_an_impossible_alarm_is_refused_without_waiting_for_a_hit(aecli, tmp_path, alarm, words):
    flags = ("-o", tmp_path / "live.h5", "--follow", "--model", SVM, "--alarm", alarm)
    assert words in aecli("monitor", tmp_path / "later.pridb", *flags, code=2).err


def test_a_live_output_is_never_replaced_but_that_of_a_finished_file_is(table, tmp_path):
    live, briefly = tmp_path / "live.h5", api.AcquireSettings(duration_s=0.1)
    api.monitor(table, live, MonitorSettings(follow=True), acquire=briefly)
    before = live.read_bytes()
    with pytest.raises(AecliError, match="was recorded live"):
        api.monitor(table, live)
    assert live.read_bytes() == before
    for settings in (MonitorSettings(), MonitorSettings(replay=1e3), MonitorSettings()):
        assert api.monitor(table, tmp_path / "again.h5", settings).hits == 20


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who has a file open")
def test_a_quiet_table_is_followed_while_its_writer_has_it_open(tmp_path):
    with (tmp_path / "core.csv").open("w") as file:
        write_old(file)
        with running("monitor", file.name, "-o", tmp_path / "live.h5") as process:
            counts = (json.loads(line)["hits"] for line in process.stdout)
            assert 20 in counts
            print("20,70", file=file, flush=True)
            assert 21 in counts
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130


def test_the_wait_for_a_file_keeps_to_the_duration(aecli, tmp_path):
    flags = ("-o", tmp_path / "live.h5", "--follow", "--duration-s", 0.1)
    assert "not written within 0.1 s" in aecli("monitor", tmp_path / "no.csv", *flags, code=1).err


def test_a_closed_standard_output_costs_no_hit(aecli, table, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        aecli("monitor", table, "-o", tmp_path / "live.h5")
    assert api.info(tmp_path / "live.h5")["hits"] == 20


def test_a_guess_on_unfamiliar_data_is_not_shown_as_a_prediction():
    assert _prediction(0.8, (0.6, 1), True) == "0.8, between 0.6 and 1 (familiar data)"
    assert _prediction(0.8, (0.6, 1), False).startswith("unknown")
