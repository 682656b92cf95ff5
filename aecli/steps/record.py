"""`acquire` from a serial port."""

from dataclasses import dataclass
from pathlib import Path

from aecli import progress
from aecli.errors import FileName
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.reader import OpenPort, open_port
from aecli.sources.live.feed import Ending, nothing_arrived
from aecli.steps.live.saving import report_ending, saving
from aecli.store.history import extend_history
from aecli.store.live import LiveFile, check_new

_COMMIT_S = 0.25
_COMMIT_BYTES = 2**18  # small, so that a disk that fills up keeps nearly all that fits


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
    history = extend_history("acquire", settings, [port])
    with open_port(port, Path(output).stem, settings) as opened:
        live, stop = LiveFile(output, opened.source, history), opened.link.stop
        with saving([live], stop):
            _follow(opened, live)
        ending = stop.ending or Ending.DURATION
        if not (live.saved or live.destroyed_count):
            raise nothing_arrived(ending)
        opened.warn_of_faults()
        report_ending(ending, [live])
        meter, losses = opened.reader.meter, dict(opened.reader.findings().losses)
        return Recorded(
            live.kind, live.saved, meter.clipped, losses, meter.measured_rate_hz, ending
        )


def _follow(port: OpenPort, live: LiveFile) -> None:
    meter, shown_s = port.reader.meter, 0.0
    with progress.task("Recording", port.duration_s) as advance:
        for items in port.arriving(_COMMIT_S, _COMMIT_BYTES):
            for item in items:
                live.append(item)
            live.commit()
            elapsed_s, losses = meter.elapsed_s, sum(port.reader.findings().losses.values())
            advance(elapsed_s - shown_s, f"{meter.status()}  losses {losses:,}")
            shown_s = elapsed_s
