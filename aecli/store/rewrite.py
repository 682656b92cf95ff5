"""Writing the rows of a hits, features or events file again, with all else that it holds."""

from collections.abc import Mapping

from aecli.errors import FileName
from aecli.records.signals import HitSource
from aecli.store.history import History
from aecli.store.hits import HitsFile, write_hits
from aecli.store.kinds import kind_named


def rewrite_hits(
    output: FileName,
    file: HitsFile,
    changed: HitSource,
    history: History,
    renamed: Mapping[str, str] | None = None,
) -> int:
    """Write `changed`, which holds some or all rows of `file`, and return their number.

    `renamed` has the new name of each specimen that got one.
    """
    if rewrite := kind_named(file.kind).rewrite:
        return rewrite(output, file, changed, history, renamed or {})
    return write_hits(output, file.kind, changed, history)
