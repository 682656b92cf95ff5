"""`acquire` from a serial port."""

import contextlib
import logging
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from aecli import progress
from aecli.errors import AecliError, FileName, concerning
from aecli.records.signals import SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.link import Ended, Ending, Link
from aecli.sources.devices.protocols import PROTOCOLS, refuse_idle_settings
from aecli.sources.devices.reader import Reader
from aecli.sources.opening import named
from aecli.store.atomic import is_out_of_room, write_error
from aecli.store.history import extend_history
from aecli.store.live import LiveFile, check_new

log = logging.getLogger(__name__)

_COMMIT_S = 0.25
_COMMIT_BYTES = 2**18  # small, so that a disk that fills up keeps nearly all that fits
_OVERTIME_S = 10.0  # past --duration-s, for a device slower than it was said to be
_SIGNALS = {
    "SIGINT": Ending.INTERRUPTED,
    "SIGBREAK": Ending.INTERRUPTED,
    "SIGTERM": Ending.TERMINATED,
    "SIGHUP": Ending.HUNG_UP,
}
_REMEDIES = {
    Ending.DISCONNECTED: "Check the cable, and that no other program reads the port",
    Ending.SILENT: "Check the device and --protocol, or raise --silence-s",
    Ending.DISK_FULL: "Free some space or write elsewhere",
}


@dataclass(frozen=True)
class Recorded:
    kind: str  # "recording" or "hits"
    count: int  # samples per channel, or hits
    clipped: int  # samples, or hits
    losses: dict[str, int]
    measured_rate_hz: float | None
    ending: Ending


def record(
    port: FileName, output: FileName, settings: AcquireSettings = AcquireSettings()
) -> Recorded:
    """Record from a serial port into a new file, for `duration_s` or until Ctrl-C.

    The file is saved as it grows, and never replaces another. A triggered spotWave gives hits,
    anything else a recording. The specimen defaults to the output's name. If nothing arrives,
    there is no file.

    Raises
    ------
    AecliError
        Also after a pulled cable, a silent device or a full disk. The file then holds what arrived.
    """
    check_new(output)
    refuse_idle_settings(settings)
    protocol = PROTOCOLS[settings.protocol or "raw"]
    history = extend_history("acquire", settings, [port])
    with concerning(port), protocol.link(port, settings) as link, _ending_on_signals(link):
        try:
            source = named(protocol.open(link, settings), Path(output).stem, settings)
        except Ended as ended:
            raise _nothing_arrived(ended.ending) from None
        log.info("Recording %s. Ctrl-C ends it.", _described(source))
        reader = Reader(link, source, settings.duration_s)
        live = LiveFile(output, replace(source, findings=reader.findings), history)
        ending = _save(reader, link, live, output, settings.duration_s)
        if live.saved == 0:
            raise _nothing_arrived(ending)
        return _report(source, reader, live.saved, ending, output)


@contextlib.contextmanager
def _ending_on_signals(link: Link) -> Iterator[None]:
    """Let signals end the recording in order. All but Ctrl-C then take their usual course."""
    caught: list[int] = []

    def end(number: int, _: object) -> None:
        caught.append(number)
        link.end(_SIGNALS[signal.Signals(number).name])

    numbers = [getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)]
    if threading.current_thread() is not threading.main_thread():
        numbers = []
    under_nohup = [
        n for n in numbers if n.name == "SIGHUP" and signal.getsignal(n) == signal.SIG_IGN
    ]
    before = {number: signal.signal(number, end) for number in numbers if number not in under_nohup}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for number in caught:
            if _SIGNALS[signal.Signals(number).name] is not Ending.INTERRUPTED:
                signal.raise_signal(number)


def _save(
    reader: Reader, link: Link, live: LiveFile, output: FileName, duration_s: float | None
) -> Ending:
    """Run `reader` to its end, saving what it reads, and close the file."""
    ending = Ending.FAILED
    reader.start()
    try:
        _follow(reader, link, live, duration_s)
        ending = link.ending or Ending.DURATION
    except OSError as error:
        if not is_out_of_room(error):
            raise write_error(output, error) from error
        ending = Ending.DISK_FULL
    finally:
        link.end(ending)
        reader.join()
        try:
            live.close(ending.value)
        except OSError as error:
            log.warning("%s: could not note why it ends (%s).", output, error.strerror)
    if reader.error is not None:
        raise reader.error
    return ending


def _follow(reader: Reader, link: Link, live: LiveFile, duration_s: float | None) -> None:
    meter, shown_s = reader.meter, 0.0
    with progress.task("Recording", duration_s) as advance:
        while reader.is_alive() or reader.waiting_bytes:
            if reader.waiting_bytes < _COMMIT_BYTES:
                reader.join(_COMMIT_S)
            for item in reader.take(_COMMIT_BYTES):
                live.append(item)
            live.commit()
            elapsed_s = meter.elapsed_s
            losses = sum(reader.findings().losses.values())
            advance(elapsed_s - shown_s, f"{meter.status()}  losses {losses:,}")
            shown_s = elapsed_s
            for trouble in reader.new_troubles():
                log.warning("After %.1f s: %s.", elapsed_s, trouble)
            if duration_s and meter.measuring_s > duration_s + _OVERTIME_S:
                link.end(Ending.DURATION)


def _described(source: Source) -> str:
    device = "a simulated device" if source.meta.simulated else "the device"
    gain = f", {source.meta.gain_db:g} dB of gain removed" if source.meta.gain_db else ""
    if not isinstance(source, SignalSource):
        return f"the hits of {device}{gain}"
    stated = source.signal
    return (
        f"{len(stated.channels)} channel(s) of {device} at {stated.sample_rate_hz:,.10g} Hz, "
        f"{stated.volts_per_count[0]:.4g} V a count at the sensor{gain}"
    )


def _nothing_arrived(ending: Ending) -> BaseException:
    if ending is Ending.DURATION:
        return AecliError("gave no hits, so no file was written", "Lower --threshold-db")
    if ending in _REMEDIES:
        return AecliError(f"{ending} before any data, so no file was written", _REMEDIES[ending])
    log.warning("No file was written: %s before any data.", ending)
    return KeyboardInterrupt()


def _report(
    source: Source, reader: Reader, count: int, ending: Ending, output: FileName
) -> Recorded:
    """Say what was saved and what was amiss, and raise if a fault ended the recording."""
    meter, found = reader.meter, reader.findings()
    losses = dict(found.losses)
    kind, unit = ("recording", "samples") if isinstance(source, SignalSource) else ("hits", "hits")
    if isinstance(source, SignalSource) and found.measured_rate_hz:
        log.warning(
            "The rate is stated as %.10g Hz, but about %s Hz arrived. Samples are timed by the "
            "stated rate: check --sample-rate-hz, --channels, --sample-type and --baud-rate.",
            source.signal.sample_rate_hz,
            f"{found.measured_rate_hz:,.0f}",
        )
    if losses:
        counts = (f"{number:,} {name.replace('_', ' ')}" for name, number in losses.items())
        log.warning("Losses: %s. Nothing was filled in.", ", ".join(counts))
    if meter.clipped:
        log.warning("%s %s are clipped: lower the gain.", f"{meter.clipped:,}", unit)
    saved = f"{count:,} {unit} are saved"
    if ending in _REMEDIES:
        raise AecliError(f"{ending}; {saved}", _REMEDIES[ending], output)
    if ending:
        log.info("%s: %s; %s.", output, ending, saved)
    return Recorded(kind, count, meter.clipped, losses, meter.measured_rate_hz, ending)
