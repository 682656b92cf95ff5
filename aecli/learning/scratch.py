"""Arrays that are kept in a scratch file, since they may not fit in memory."""

import tempfile
import weakref
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

from aecli.errors import AecliError
from aecli.records.tables import Array


class ScratchArray:
    """Batches of rows as one array, in a temporary file that lasts as long as this object."""

    def __init__(self, batches: Iterable[Array]) -> None:
        count = 0
        try:
            with ExitStack() as opened:
                self._file = opened.enter_context(tempfile.TemporaryFile())
                for batch in batches:
                    self._file.write(batch.tobytes())
                    count += len(batch)
                self._file.flush()
                weakref.finalize(self, opened.pop_all().close)
        except OSError as error:
            finding = f"the model's inputs cannot be written to a scratch file ({error.strerror})"
            remedy = "Set TMPDIR to a folder with 1 kB free per hit, or 20 to 80 kB for a CNN"
            raise AecliError(finding, remedy) from error
        self._dtype, self._shape = batch.dtype, (count, *batch.shape[1:])

    def __getitem__(self, index: Any) -> Array:
        """The file is mapped anew each time, since the pages of an open map count as memory."""
        return np.asarray(np.memmap(self._file, self._dtype, "r", shape=self._shape)[index])


@dataclass(frozen=True)
class ScratchColumn:
    columns: ScratchArray  # shaped (columns, hits)
    number: int

    def __getitem__(self, rows: Array) -> Array:
        return self.columns[self.number, rows]
