"""Reading a database that is being written, without being in its writer's way.

A lock could make the writer's next commit fail. So a file is read without one, and the reading is
dropped if the file changed meanwhile. Records that are still in a journal are read from a copy.
"""

import contextlib
import shutil
import sqlite3
import tempfile
import zlib
from collections.abc import Iterator
from pathlib import Path

from aecli.errors import AecliError
from aecli.sources.vallen.database import Database, connect, journals

_COPIED_BYTES = 2**26
_SIGNS_OF_A_TORN_READ = (
    sqlite3.Error,
    zlib.error,
    OSError,
    LookupError,
    ValueError,
    TypeError,
    SyntaxError,
)


class BeingWritten(Exception):
    """The file was read at a bad moment, so try again. If `fault` persists, it is the file's."""

    def __init__(self, fault: AecliError | None = None) -> None:
        self.fault = fault


@contextlib.contextmanager
def snapshot(path: Path, retrying: bool = False) -> Iterator[Database]:
    """The last whole state of `path`. Nothing read from it counts until the block has ended.

    When `retrying`, a copy is preferred: it needs the file to be still for a shorter time.
    """
    with contextlib.ExitStack() as stack:
        before, beside = _state(path), journals(path)
        is_private = False
        try:
            if (beside or retrying) and before[0] <= _COPIED_BYTES:
                folder = stack.enter_context(
                    tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
                )
                copies = [
                    shutil.copyfile(file, Path(folder, file.name)) for file in (path, *beside)
                ]
                if _state(path) != before:
                    raise BeingWritten
                is_private, connection = True, connect(copies[0], "mode=rw", stack)
            elif not beside:
                connection = connect(path, "immutable=1", stack)
            elif beside[0].name.endswith("-wal"):
                # Too large to copy. SQLite notes a reader of its log, but never delays a commit.
                is_private, connection = True, connect(path, "mode=ro&readonly_shm=1", stack)
                connection.execute("BEGIN")  # so that all its queries see one state
            else:
                raise BeingWritten
            yield Database(connection, path)
        except AecliError as error:
            raise BeingWritten(error) from error
        except _SIGNS_OF_A_TORN_READ as error:
            fault = AecliError(f"is damaged or no Vallen file ({error})", "Check the file", path)
            raise BeingWritten(fault) from error
        if not is_private and (journals(path) or _state(path) != before):
            raise BeingWritten


def _state(path: Path) -> tuple[int, int, bytes]:
    """Its size and time, and the headers that count its commits and the restarts of its log."""
    headers = b""
    for file, size in ((path, 100), (path.with_name(path.name + "-wal"), 32)):
        with contextlib.suppress(FileNotFoundError), file.open("rb") as opened:
            headers += opened.read(size)
    status = path.stat()
    return status.st_size, status.st_mtime_ns, headers
