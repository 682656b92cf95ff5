"""The state of a training run, kept beside its output until the model is written."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from aecli.errors import AecliError, FileName
from aecli.records.learning import Fitted
from aecli.store.datasets import read_record, write_record
from aecli.store.files import creating, open_hdf5, reading

log = logging.getLogger(__name__)

_FEWEST_SECONDS_APART = 2.0


@dataclass(frozen=True)
class _Saved:
    run: str
    state: Fitted


class CheckpointFile:
    """`run` is a digest of the data and the settings. Only the same run resumes from it."""

    def __init__(self, output: FileName, run: str) -> None:
        self.path = Path(f"{output}.checkpoint")
        self._run = run
        self._due = 0.0

    def load(self) -> Fitted | None:
        if not self.path.exists():
            return None
        try:
            with open_hdf5(self.path) as file, reading(self.path):
                saved = read_record(file, "record", _Saved)
        except AecliError as error:
            log.warning("%s %s. Training starts afresh.", self.path, error.finding)
            return None
        if saved.run != self._run:
            log.info("%s is from other data or settings. Training starts afresh.", self.path)
            return None
        log.info("Resuming from %s.", self.path)
        return saved.state

    def save(self, state: Callable[[], Fitted]) -> None:
        if time.monotonic() >= self._due:
            with creating(self.path) as file:
                write_record(file, "record", _Saved(self._run, state()))
            self._due = time.monotonic() + _FEWEST_SECONDS_APART

    def remove(self) -> None:
        self.path.unlink(missing_ok=True)
