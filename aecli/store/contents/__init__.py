"""What `info` shows and `export` writes of a file of any kind."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from aecli.errors import FileName
from aecli.store.contents import events, hits, recording
from aecli.store.files import StoredFile
from aecli.store.kinds import Kind, record_kind

_OF_SIGNALS: dict[str, Kind[Any]] = {
    "recording": recording.KIND,
    "hits": hits.KIND,
    "features": replace(hits.KIND, exports={}),
    "events": events.KIND,
}


@contextmanager
def opened(path: FileName, *kinds: str) -> Iterator[tuple[StoredFile, Kind[Any], Any]]:
    """Yield the file, its kind, and the content that the kind's functions take."""
    with StoredFile(path, *kinds) as stored:
        if kind := _OF_SIGNALS.get(stored.kind):
            with kind.content(path) as file:
                yield stored, kind, file
        else:
            kind = record_kind(stored.kind)
            yield stored, kind, stored.record(kind.content)
