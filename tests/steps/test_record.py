"""`acquire` on a pseudo-terminal, through the real pyserial."""

import os
import signal
import threading

import numpy as np
import pytest
import serial

from aecli.errors import AecliError
from aecli.settings.acquire import AcquireSettings
from aecli.simulation.device import LinesDevice, RawDevice, SpotWaveDevice, frames
from aecli.steps.record import record
from aecli.store.hits import HitsFile
from aecli.store.live import UNFINISHED, LiveFile
from aecli.store.recording import RecordingFile
from tests.devices import (
    PATIENT,
    SCALE,
    Script,
    has_content,
    loop,
    needs_posix,
    plugged,
    read_recording,
    running,
    wait_until,
)

pytestmark = needs_posix

RAW = ("--sample-rate-hz", 1e5, *SCALE, *PATIENT)
SETTINGS = {"sample_rate_hz": 1e5, "volts_per_count": 1e-6, "silence_s": 120}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "core.h5"


def checked_ending(path):
    """Why the recording ends, having checked that it holds the start of the signal."""
    samples, _, meta = read_recording(path)
    assert samples.size and np.array_equal(samples.T, frames(loop(), 0, samples.size, 1))
    return meta.ended


@pytest.mark.parametrize(("protocol", "device"), [("raw", RawDevice), ("lines", LinesDevice)])
def test_every_sample_arrives(aecli, path, protocol, device):
    flags = ("--protocol", protocol, "--channels", 3, "--duration-s", 0.5, "--label", "rock=slate")
    with plugged(device(loop(), 1e5, 3)) as port:
        result = aecli("acquire", port.name, "-o", path, *RAW, *flags, "--gain-db", 20)
    assert "50,000 samples per channel, no losses" in result.out
    assert "3 channel(s) of a simulated device at 100,000 Hz" in result.err
    with RecordingFile(path) as file:
        assert np.array_equal(file.read(0, file.samples).T, frames(loop(), 0, 50_000, 3))
        assert file.simulated and file.meta.ended == ""
        assert (file.signal.specimen, file.signal.labels) == ("core", {"rock": "slate"})
        assert file.signal.volts_per_count == pytest.approx([1e-7] * 3)


def test_another_device_is_not_marked_as_simulated(aecli, path, monkeypatch):
    monkeypatch.setattr("aecli.simulation.device.SIMULATED_WINDOW", (0, 0))
    with plugged(RawDevice(loop(), 1e5, 1)) as port:
        aecli("acquire", port.name, "-o", path, *RAW, "--duration-s", 0.01)
    assert not read_recording(path)[2].simulated


def test_mid_scale_samples_and_their_clipping(aecli, path):
    counts = np.array([2048, 4095, 0, 2000, 2100] * 20, "<u2")
    flags = ("--sample-type", "uint16", "--zero-count", 2048, "--adc-bits", 12)
    with plugged(Script(counts.tobytes())) as port:
        result = aecli("acquire", port.name, "-o", path, *RAW, *flags, "--duration-s", 1e-3)
    assert "40 samples are clipped" in result.err
    with RecordingFile(path) as file:
        assert file.dtype == np.uint16 and np.array_equal(file.read(0, 100, 0), counts)
        assert (file.signal.zero_count, file.signal.clip_counts) == ((2048,), (0, 4095))


def test_garbled_lines_are_stored_and_reported(aecli, path):
    flags = ("--protocol", "lines", "--duration-s", 7e-5)
    with plugged(Script(b"23\n0\n1\n2\n?\n4 4\n5\n6\n?\n")) as port:
        result = aecli("acquire", port.name, "-o", path, *RAW, *flags)
    samples, spans, meta = read_recording(path)
    assert samples.tolist() == [[0, 1, 2, 5, 6]] and spans == [(0, 3, 0), (3, 5, 5e-5)]
    assert meta.losses == {"garbled_lines": 2} and "2 garbled lines" in result.err


def test_a_wrong_rate_is_stored_and_reported(aecli, path):
    class Hasty(Script):
        def respond(self, received, now_s):
            return self.data if has_content(path) else b""

    with plugged(Hasty(bytes(200))) as port:
        flags = ("--sample-rate-hz", 10, "--duration-s", 3000)
        result = aecli("acquire", port.name, "-o", path, *RAW, *flags)
    assert "stated as 10 Hz" in result.err
    assert read_recording(path)[2].measured_rate_hz > 20


def test_a_stalled_disk_does_not_stall_the_port(path, monkeypatch):
    commit, drained = LiveFile.commit, threading.Event()

    class Flood(Script):
        def respond(self, received, now_s):  # asked only once the port has taken all before
            drained.set()
            return b""

    def stalled(self):
        assert drained.wait(120)
        commit(self)

    monkeypatch.setattr(LiveFile, "commit", stalled)
    with plugged(Flood(loop().tobytes())) as port:
        done = record(port.name, path, AcquireSettings(**SETTINGS, duration_s=len(loop()) / 1e5))
    assert (done.count, done.losses, checked_ending(path)) == (len(loop()), {}, "")


@pytest.mark.parametrize(
    ("number", "code", "ended"),
    [
        ("SIGINT", 130, "stopped by Ctrl-C"),
        ("SIGTERM", 143, "terminated by SIGTERM"),
        ("SIGKILL", -9, UNFINISHED),
    ],
)
def test_a_signal_ends_with_a_readable_file(aecli, path, number, code, ended):
    with (
        plugged(RawDevice(loop(), 1e5, 1)) as port,
        running("acquire", port.name, "-o", path, *RAW) as process,
    ):
        wait_until(lambda: has_content(path))
        process.send_signal(signal.Signals[number])
        _, err = process.communicate()
    assert (process.returncode, checked_ending(path)) == (code, ended)
    assert "Traceback" not in err and (ended in err or number == "SIGKILL")
    assert ended in aecli("info", path).out


def test_ctrl_c_ends_a_triggered_spotwave(path):
    with (
        plugged(SpotWaveDevice(loop())) as port,
        running("acquire", port.name, "-o", path, "--protocol", "spotwave", *PATIENT) as process,
    ):
        wait_until(lambda: has_content(path))
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate()
    with HitsFile(path) as file:
        assert process.returncode == 130 and file.meta.ended == "stopped by Ctrl-C"
        assert f"{len(file):,} hits" in out


def test_a_pulled_cable(path):
    with (
        plugged(RawDevice(loop(), 1e5, 1)) as port,
        running("acquire", port.name, "-o", path, *RAW) as process,
    ):
        wait_until(lambda: has_content(path))
        port.stop.set()
        _, err = process.communicate()
    assert process.returncode == 1 and "Check the cable" in err and "Traceback" not in err
    assert checked_ending(path) == "the device was disconnected"


def test_a_silent_device(aecli, path):
    with plugged(Script(loop()[:500].tobytes())) as port:
        result = aecli("acquire", port.name, "-o", path, *RAW, "--silence-s", 2, code=1)
    assert "the device fell silent; 500 samples are saved" in result.err
    assert checked_ending(path) == "the device fell silent"


@pytest.mark.parametrize("limit", [10**5, 2 * 10**6])
def test_a_full_disk(path, limit):
    import resource

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    with (
        plugged(RawDevice(loop(), 1e7, 1)) as port,
        running("acquire", port.name, "-o", path, *RAW, preexec_fn=limited) as process,
    ):
        _, err = process.communicate()
    assert process.returncode == 1 and "the disk is full" in err and "Traceback" not in err
    if limit > 10**6:
        assert checked_ending(path) == "the disk is full" and path.stat().st_size > limit / 2
    else:
        assert list(path.parent.iterdir()) == []


def test_a_terminal_shows_the_live_status(path):
    screen, terminal = os.openpty()
    options = {"stderr": terminal, "env": os.environ | {"TERM": "xterm", "COLUMNS": "80"}}
    with (
        plugged(RawDevice(loop(), 1e5, 1)) as port,
        running("acquire", port.name, "-o", path, *RAW, **options),
    ):
        os.close(terminal)
        shown = b""
        while b"losses 0" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert all(word in shown for word in (b"0:00:", b"kS/s", b"peak", b"clipped 0"))


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (SCALE, 1, "Give --sample-rate-hz"),
        (("--sample-rate-hz", 1), 1, "Give --volts-per-count"),
        ((*RAW, "--sample-type", "uint16"), 1, "Give --zero-count"),
        ((*RAW, "--silence-s", 0.1), 1, "fell silent before any data"),
        ((*RAW, "--threshold-db", 50), 2, "does nothing without --protocol spotwave"),
    ],
)
def test_refusals_leave_no_file(aecli, path, flags, code, message):
    with plugged(Script(b"")) as port:
        assert message in aecli("acquire", port.name, "-o", path, *flags, code=code).err
    assert list(path.parent.iterdir()) == []


def test_a_missing_or_busy_port_and_an_existing_output(path):
    settings = AcquireSettings(**SETTINGS)
    with pytest.raises(AecliError, match="unplugged: no such port"):
        record(path.with_name("unplugged"), path, settings)
    with plugged(Script(b"")) as port:
        with serial.Serial(port.name, exclusive=True), pytest.raises(AecliError, match="in use"):
            record(port.name, path, settings)
        path.write_text("yesterday's test")
        with pytest.raises(AecliError, match="never replaces"):
            record(port.name, path, settings)
    assert path.read_text() == "yesterday's test"
