"""`acquire` from a serial port."""

from dataclasses import dataclass
from pathlib import Path

from aecli import progress
from aecli.errors import FileName
from aecli.settings.acquire import AcquireSettings
from aecli.sources.devices.reader import open_port
from aecli.sources.live.feed import Ended, Ending
from aecli.steps.live.saving import report_ending, saving
from aecli.store.history import extend_history
from aecli.store.live import LiveFile, check_new

_COMMIT_S = 0.25
_COMMIT_BYTES = 2**18  # small, so that little is lost when the disk fills up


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
    with open_port(port, Path(output).stem, settings) as reader:
        live, meter, shown_s = LiveFile(output, reader.source, history), reader.meter, 0.0
        with saving([live], reader.stop), progress.task("Recording", settings.duration_s) as show:
            for items in reader.arriving(_COMMIT_S, _COMMIT_BYTES):
                for item in items:
                    live.append(item)
                live.commit()
                elapsed_s, lost = meter.elapsed_s, sum(reader.findings().losses.values())
                show(elapsed_s - shown_s, f"{meter.status()}  losses {lost:,}")
                shown_s = elapsed_s
        ending = reader.stop.ending or Ending.DURATION
        if not (live.saved or live.destroyed_count):
            raise Ended(ending)
        reader.warn_of_faults()
        report_ending(ending, [live])
    losses = dict(reader.findings().losses)
    return Recorded(live.kind, live.saved, meter.clipped, losses, meter.measured_rate_hz, ending)
