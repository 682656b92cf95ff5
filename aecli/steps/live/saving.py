"""How the files of a live run are closed, and how its end is reported."""

import contextlib
import logging
from collections.abc import Iterator, Sequence

from aecli.errors import AecliError, FileName
from aecli.sources.live.endings import REMEDIES, Ending, Stop
from aecli.store.atomic import is_out_of_room, write_error
from aecli.store.live import LiveFile

log = logging.getLogger(__name__)


@contextlib.contextmanager
def saving(files: Sequence[LiveFile], stop: Stop) -> Iterator[None]:
    """Close `files` however the block ends, with the reason in them. A full disk only ends it."""
    try:
        yield
        stop.end(Ending.DURATION)
    except BaseException as error:
        stop.ending = Ending.DISK_FULL if is_out_of_room(error) else Ending.FAILED
        if isinstance(error, OSError) and stop.ending is Ending.FAILED and files:
            raise write_error(files[0].path, error) from error
        if stop.ending is Ending.FAILED:
            raise
    finally:
        for file in files:
            try:
                file.close(str(stop.ending))
            except OSError as error:
                log.warning("%s: could not note why it ends (%s).", file.path, error.strerror)


def report_ending(ending: Ending, saved: str, output: FileName) -> None:
    """Say what was saved if the run ended early, and raise if a fault ended it."""
    if ending in REMEDIES:
        raise AecliError(f"{ending}; {saved} are saved", REMEDIES[ending], output)
    if ending:
        log.info("%s: %s; %s are saved.", output, ending, saved)
