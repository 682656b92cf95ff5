"""Opens what `monitor` is to watch: a port, a growing file, or a finished one."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError, concerning
from aecli.records.signals import SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.settings.monitor import MonitorSettings
from aecli.settings.needs import FILES, GROWING
from aecli.sources.checking import watched
from aecli.sources.devices.ports import is_port
from aecli.sources.hdf5 import read_stored
from aecli.sources.live import following
from aecli.sources.live.feed import TICK_S, Feed, Stop, replayed, running
from aecli.sources.opening import open_inputs
from aecli.sources.registry import READERS, Input, files_read, find_inputs, stored_histories
from aecli.store.atomic import check_output, scratch_beside
from aecli.store.history import History
from aecli.store.hits import HitsFile, write_hits
from aecli.store.live import check_new, check_old_output
from aecli.store.recording import write_recording

log = logging.getLogger(__name__)


def is_instrument(source: FileName, acquire: AcquireSettings) -> bool:
    """Whether `source` is a port or a Vallen file. Their columns are known in advance."""
    return is_port(source, acquire) or Path(source).suffix.lower() in (".pridb", ".tradb")


@contextmanager
def open_feed(
    source: FileName, outputs: Sequence[Path], settings: MonitorSettings, acquire: AcquireSettings
) -> Iterator[tuple[Feed, list[History]]]:
    """The feed of `source`, and the histories that it has. A signal ends it cleanly."""
    if is_port(source, acquire):
        from aecli.sources.devices.reader import open_port

        settings.check({FILES: False})
        for output in outputs:
            check_new(output)
        with open_port(source, outputs[0].stem, acquire) as port:
            yield Feed(port.source, port.arrivals(), port.stop), []
            port.warn_of_faults()
        return
    stop, path = Stop(), Path(source)
    with concerning(source), running(stop), ExitStack() as stack:
        if settings.follow:  # now, as the file may appear only when the test begins
            _check(outputs, [path, settings.model], is_live=True)
        if settings.follow or (_may_follow(settings) and _is_begun(path)):
            _wait_for(path, stop, acquire)
        inputs = find_inputs([path], acquire, GROWING)
        follower = _follower(inputs, settings, acquire)
        if not settings.follow:
            _check(outputs, [*files_read(inputs), settings.model], is_live=bool(follower))
        if follower:
            log.info(f"Following {path.name}. Ctrl-C ends it.")
            # A Vallen system that is suspended and resumed meanwhile is still running one test.
            if inputs[0].reader is READERS["vallen"] and not (acquire.run or acquire.one_clock):
                acquire = replace(acquire, join="time")
            feed = following.followed(follower, path.stem, stop, acquire)
        else:
            acquire.check({GROWING: False})
            whole = watched(open_inputs(inputs, acquire), acquire)[0]
            whole, has_waveforms = _stored(whole, outputs[0], stop, stack)
            arrivals = stack.enter_context(closing(replayed(whole, settings.replay, stop)))
            feed = Feed(whole, arrivals, stop, has_waveforms, is_finished=True)
        before = following.stamps(inputs[0].files)
        yield feed, stored_histories(inputs)
        if not follower and before != following.stamps(inputs[0].files):
            log.warning(f"{path.name} has changed since it was read. To follow it, give --follow.")


def _check(outputs: Sequence[Path], inputs: Sequence[Path | None], is_live: bool) -> None:
    for output in outputs:
        check_output(output, inputs)
        (check_new if is_live else check_old_output)(output)


def _may_follow(settings: MonitorSettings) -> bool:
    return not settings.replay and settings.follow is not False


def _is_begun(path: Path) -> bool:
    """Whether a writer has made the file, and has put nothing in it yet."""
    return path.is_file() and not path.stat().st_size and following.is_held_open([path])


def _wait_for(path: Path, stop: Stop, settings: AcquireSettings) -> None:
    """Wait until the writer has made the file. A missing folder is taken for a wrong path."""
    if not path.exists() and path.parent.is_dir():
        log.info(f"Waiting for {path} to appear.")
    patience_s = min(
        settings.duration_s or math.inf, settings.silence_s or following.FILE_SILENCE_S
    )
    begun = time.monotonic()
    while path.parent.is_dir() and not (path.exists() and path.stat().st_size):
        if time.monotonic() > begun + patience_s:
            raise AecliError(f"was not written within {patience_s:g} s", "Check the path")
        stop.check_running()
        time.sleep(TICK_S)


def _follower(
    inputs: Sequence[Input], settings: MonitorSettings, acquire: AcquireSettings
) -> following.Follower | None:
    """A follower for the source, if --follow was given or the file is still being written."""
    reader, files = inputs[0].reader, inputs[0].files
    is_vallen = reader is READERS["vallen"]
    is_table = reader is READERS["text"] and not files[0].suffix.lower().startswith(".xls")
    if len(inputs) > 1 or not (files[0].is_file() and (is_vallen or is_table)):
        if settings.follow:
            finding = "cannot be followed: only a Vallen file or a text table of hits can"
            raise UsageError(finding, "Leave out --follow once it is finished")
        return None
    if not _may_follow(settings):
        return None
    if is_vallen:
        from aecli.sources.live.vallen import VallenFollower, is_being_written

        if settings.follow or any(map(is_being_written, files)) or following.grows(files):
            return VallenFollower(files[0], acquire)
    elif settings.follow or following.grows(files):
        from aecli.sources.tables.growing import GrowingTable

        return GrowingTable(files[0], acquire)
    if following.age_s(files) < following.RECENT_S:
        log.info(f"{files[0].name} is read as finished. If it may still grow, give --follow.")
    return None


def _stored(source: Source, output: Path, stop: Stop, stack: ExitStack) -> tuple[Source, bool]:
    """A finished source as `acquire` would store it, and whether it has waveforms.

    It goes through a scratch file, which sorts hits by time and lets a signal be calibrated on its
    whole length. A signal that can be read at any position needs no such file.
    """

    def goes_on(_: object) -> bool:
        stop.check_running()
        return True

    if isinstance(source, SignalSource) and source.seekable:
        return source, True
    path = stack.enter_context(scratch_beside(output))
    if isinstance(source, SignalSource):
        write_recording(path, replace(source, blocks=filter(goes_on, source.blocks)), ())
        return read_stored(path, AcquireSettings()), True
    write_hits(path, "hits", replace(source, batches=filter(goes_on, source.batches)), ())
    with HitsFile(path) as file:
        return read_stored(path, AcquireSettings()), file.has_waveforms
