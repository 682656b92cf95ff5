"""How the files of a live run are closed, and how its end is reported."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from aecli.errors import AecliError
from aecli.sources.live.feed import REMEDIES, Ending, Stop
from aecli.store.atomic import check_output, is_out_of_room
from aecli.store.live import LiveFile

log = logging.getLogger(__name__)


@contextlib.contextmanager
def saving(files: Sequence[LiveFile], stop: Stop) -> Iterator[None]:
    """Close `files` at the end, and note in them why the run ended.

    A full disk is not raised here. It becomes the run's ending, for `report_ending` to report.
    """
    reason = ""
    try:
        yield
        stop.end(Ending.DURATION)
    except BaseException as error:
        stop.ending = Ending.DISK_FULL if is_out_of_room(error) else Ending.FAILED
        if stop.ending is Ending.FAILED:
            reason = f"a fault: {error.finding}" if isinstance(error, AecliError) else ""
            raise
    finally:
        for file in files:
            try:
                file.close(reason or str(stop.ending))
            except OSError as error:
                log.warning("%s: could not note why it ends (%s).", file.output, error.strerror)
            if file.saved and file.is_live and stop.ending is Ending.FAILED:
                log.info("%s are saved in %s.", _count(file, file.saved), file.path)


@contextlib.contextmanager
def replacing_outputs(files: Sequence[LiveFile]) -> Iterator[None]:
    """Replace earlier outputs only if the run succeeds. This is for a finished source."""
    try:
        yield
        for file in files:
            if file.destroyed_count:
                raise AecliError("was overwritten during the run", "Run it again", file.output)
            if file.name.is_elsewhere:
                check_output(file.output)  # a live run may have begun there meanwhile
    except BaseException:
        for file in files:
            if file.saved:
                file.name.path.unlink(missing_ok=True)
        raise
    for file in files:
        if file.saved and file.name.is_elsewhere:
            file.name.take_over()


def report_ending(ending: Ending, files: Sequence[LiveFile]) -> None:
    """Say what was saved if the run ended early. Raise if the source or an output failed."""
    faults = [*filter(None, map(_output_fault, files))]
    first, count = files[0], _count(files[0], files[0].saved)
    if ending in REMEDIES:
        saved = f"{count} are saved" if first.is_live else "it is left as it was"
        faults.append(AecliError(f"{ending}; {saved}", REMEDIES[ending], first.output))
    elif ending:
        log.info("%s: %s; %s are saved.", first.path, ending, count)
    for fault in faults[:-1]:
        log.warning("%s", fault)
    if faults:
        raise faults[-1]


def _output_fault(file: LiveFile) -> AecliError | None:
    """The error for a live output that lost a part of its data, or ended under another name."""
    if not file.is_live or not (file.destroyed_count or file.name.is_elsewhere):
        return None
    saved = f"{_count(file, file.saved)} are saved in {file.path}" if file.saved else "none remain"
    if file.destroyed_count:
        finding = (
            f"another program destroyed its first {_count(file, file.destroyed_count)}; {saved}"
        )
        return AecliError(finding, "Let nothing else write to the output of a run", file.output)
    return AecliError(f"lost its name during the run; {saved}", "Use that file", file.output)


def _count(file: LiveFile, count: int) -> str:
    return f"{count:,} {'samples' if file.kind == 'recording' else 'hits'}"
