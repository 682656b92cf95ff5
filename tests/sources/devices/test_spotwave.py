"""The real waveline and pyserial against the simulated spotWave."""

import re
from types import SimpleNamespace

import numpy as np
import pytest
from waveline import AERecord, RecordType, TRRecord

from aecli.records.signals import Signal
from aecli.records.tables import concatenate
from aecli.simulation.device import SpotWaveDevice
from aecli.sources.devices.link import Losses
from aecli.sources.devices.spotwave import Poll, triggered_hits
from aecli.store.hits import HitsFile
from tests.devices import PATIENT, Script, loop, needs_posix, plugged, read_recording, true_samples

pytestmark = needs_posix

SPOTWAVE = ("--protocol", "spotwave", *PATIENT)


class Stepped(SpotWaveDevice):
    """Its clock moves on only with each poll, so that a late host loses nothing."""

    def __init__(self, steps_s=(), spoil=lambda reply: reply):
        super().__init__(loop())
        self.now_s, self.steps_s, self.spoil = 0.0, iter(steps_s), spoil
        self.heard = b""

    def respond(self, received, now_s):
        replies = b""
        for command in received.splitlines(keepends=True):
            self.heard += command
            replies += self.spoil(super().respond(command, self.now_s))
            if command in (b"start_acq\n", b"get_tr_data\n") and b"start_acq" in self.heard:
                self.now_s += next(self.steps_s, 0.02)
        return replies


def acquired(aecli, path, device, *flags, code=0):
    with plugged(device) as port:
        return aecli("acquire", port.name, "-o", path, *SPOTWAVE, *flags, code=code)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--pretrigger-us", 1500), "keeps at most 1000 µs"),
        (("--continuous", "--threshold-db", 50), "--threshold-db does nothing with --continuous"),
        (("--baud-rate", 9600), "--baud-rate does nothing"),
        (("--join", "time"), "--join does nothing"),
    ],
)
def test_what_the_device_would_ignore_is_refused(aecli, tmp_path, flags, words):
    assert words in acquired(aecli, tmp_path / "a.h5", Stepped(), *flags, code=2).err


@pytest.mark.parametrize("decimation", [1, 7])
def test_continuous_is_the_signal_itself(aecli, tmp_path, decimation):
    rate, path = 2e6 / decimation, tmp_path / "a.h5"
    flags = ("--continuous", "--sample-rate-hz", rate, "--duration-s", 0.35)
    acquired(aecli, path, Stepped(), *flags)
    samples, spans, meta = read_recording(path)
    assert spans == [(0, round(0.35 * rate), 0.0)]
    assert np.array_equal(samples[0], true_samples(spans, rate, decimation))
    assert meta.simulated and meta.losses == {} and meta.ended == ""


def test_after_an_overflow_samples_keep_their_true_time(aecli, tmp_path):
    path = tmp_path / "a.h5"  # a host 0.16 s late finds 4 of 6 records in the buffer
    result = acquired(aecli, path, Stepped([0.16]), "--continuous", "--duration-s", 0.25)
    samples, spans, meta = read_recording(path)
    assert spans == [(0, 200_000, 0.0), (200_000, 400_000, 0.15)]
    assert np.array_equal(samples[0], true_samples(spans, 2e6))
    assert meta.losses == {"overflows": 2, "gaps": 1, "lost_samples": 100_000}
    assert "100,000 lost samples" in result.err


@pytest.mark.parametrize(
    "spoil", [lambda reply: reply[:-500], lambda reply: reply.replace(b"NS=", b"N?=", 1)]
)
def test_a_garbled_reply_costs_only_itself(aecli, tmp_path, spoil, monkeypatch):
    monkeypatch.setattr("aecli.sources.devices.spotwave._QUIET_S", 1.0)  # for a busy machine
    path = tmp_path / "a.h5"
    device = Stepped(spoil=lambda reply: spoil(reply) if reply.startswith(b"TRAI=2 ") else reply)
    acquired(aecli, path, device, "--continuous", "--duration-s", 0.1)
    samples, spans, meta = read_recording(path)
    assert np.array_equal(samples[0], true_samples(spans, 2e6))
    assert meta.losses == {"garbled_replies": 1, "gaps": 1, "lost_samples": 50_000}


def test_triggered_hits_are_at_the_sensor_and_match_their_waveforms(aecli, tmp_path):
    path, device = tmp_path / "core.h5", Stepped([0.3])
    flags = ("--duration-s", 0.3, "--threshold-db", 26, "--gain-db", 20, "--label", "rock=slate")
    acquired(aecli, path, device, *flags, "--hdt-us", 200, "--highpass-hz", 5e4)
    with HitsFile(path) as file:
        table, waveforms, meta = file.table(), file.waveforms(slice(None)), file.meta
    assert (meta.convention, meta.hdt_s, meta.gain_db) == ("vallen", 200e-6, 20)
    assert meta.simulated and meta.labels == ["rock"]
    assert set(table["specimen"]) == {"core"} and set(table["rock"]) == {"slate"}
    assert table["threshold_v"] == pytest.approx(10 ** (26 / 20) * 1e-6, rel=1e-3)
    assert (
        b"set_filter 50.0 none 4" in device.heard
        and b"stop_acq" in device.heard.partition(b"start_acq")[2]
    )

    volts = loop()[:600_000] * 1.74e-7
    over = np.flatnonzero(np.abs(volts) >= table["threshold_v"][0])
    hits = np.split(over, np.flatnonzero(np.diff(over) > 400) + 1)
    assert len(hits) == len(waveforms) > 30
    for row, (first, *_, last) in enumerate(hits):
        hit = volts[first : last + 1]
        assert table["time_s"][row] == first / 2e6
        assert waveforms.pretrigger[row] == 200
        assert waveforms.volts(row) == pytest.approx(volts[first - 200 : last + 401])
        assert table["amplitude_db"][row] == pytest.approx(20 * np.log10(abs(hit).max() / 1e-6))
        assert table["rise_time_s"][row] == abs(hit).argmax() / 2e6
        assert table["duration_s"][row] == (last - first) / 2e6
        energy_aj = (volts[first : last + 401] ** 2).sum() / 2e6 / 10e3 * 1e18
        assert table["absolute_energy_aj"][row] == pytest.approx(energy_aj)


def test_halves_are_joined_in_any_order_and_lost_ones_counted():
    def hit(trai, time_s):
        return AERecord(RecordType.HIT, 1, time_s, 1e-3, 0, 0, 1, 1, trai, 0)

    def waveform(trai, time_s):
        return TRRecord(1, trai, time_s, 2, np.array([trai, -32768 * (trai == 1)], np.int16))

    polls = [
        Poll(0.0, [hit(1, 0.1)], [waveform(1, 0.1), waveform(2, 0.2)]),
        Poll(5.0, [hit(2, 0.2), hit(3, 0.3), hit(0, 0.4), hit(0, 0.5), hit(7, 0.9)], []),
        Poll(9.0, [], [waveform(4, 0.6), waveform(7, 0.9)]),
    ]
    setup = SimpleNamespace(adc_to_volts=1e-6, threshold_volts=1e-4, tr_pretrigger_samples=0)
    losses = Losses()
    batches = list(triggered_hits(polls, Signal(2e6, (1,), (1e-6,), (0,)), setup, losses, 1))
    table = concatenate([batch.table for batch in batches])
    assert table["time_s"].tolist() == [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.9]
    assert np.isnan(table["counts"]).tolist() == [0, 0, 0, 0, 0, 1, 0]
    assert table["clipped"].tolist() == [1, 0, 0, 0, 0, 0, 0]
    lengths = np.concatenate([batch.waveforms.lengths for batch in batches])
    assert lengths.tolist() == [2, 2, 0, 0, 0, 2, 2]
    assert losses.findings().losses == {"lost_waveforms": 3, "lost_hit_records": 1, "lost_hits": 2}


def test_a_spotwave_that_falls_silent_does_not_hang(aecli, tmp_path):
    path = tmp_path / "a.h5"
    device = Stepped(spoil=lambda reply: reply if device.now_s < 0.15 else b"")
    assert "fell silent" in acquired(aecli, path, device, "--silence-s", 2, code=1).err
    with HitsFile(path) as file:
        assert len(file) > 10 and file.meta.ended == "the device fell silent"


def test_a_device_left_running_by_a_killed_recorder_starts_afresh(aecli, tmp_path):
    device, path = Stepped(), tmp_path / "a.h5"
    SpotWaveDevice.respond(device, b"set_acq tr_enabled 1\nstart_acq\nget_", -0.5)
    acquired(aecli, path, device, "--continuous", "--duration-s", 0.05)
    _, spans, meta = read_recording(path)
    assert spans == [(0, 100_000, 0.0)] and meta.losses == {}


def changed(pattern, replacement):
    return Stepped(spoil=lambda reply: re.sub(pattern, replacement, reply))


@pytest.mark.parametrize(
    ("device", "flags", "code", "message"),
    [
        (lambda: changed(rb"00\.2C", b"00.10"), (), 1, "Upgrade required"),
        (lambda: changed(rb"fw_version", b"hello"), (), 1, "does not answer like a spotWave"),
        (lambda: changed(rb"tr_enabled=1", b"tr_enabled=0"), (), 1, "did not accept"),
        (lambda: Script(b""), ("--silence-s", 0.1), 1, "fell silent before any data"),
        (Stepped, ("--sample-rate-hz", 3e5), 2, "--sample-rate-hz 285714.2857"),
        (Stepped, ("--volts-per-count", 1e-3), 1, "the source says 1.74e-06"),
        (Stepped, ("--threshold-db", 100, "--duration-s", 0.05), 1, "gave no hits"),
    ],
)
def test_refusals_leave_no_file(aecli, tmp_path, device, flags, code, message):
    assert message in acquired(aecli, tmp_path / "a.h5", device(), *flags, code=code).err
    assert list(tmp_path.iterdir()) == []
