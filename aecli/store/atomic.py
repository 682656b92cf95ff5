"""Outputs appear whole or not at all, and never replace an input."""

import contextlib
import errno
import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from aecli.errors import AecliError, FileName, UsageError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(r"\.aecli-(?P<host>\w{8})-(?P<pid>\d{1,9})-\w{8}\.part")
_ABANDONED_AFTER_S = 24 * 3600  # of a process on another host we see only its last write
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def check_output(output: FileName, inputs: Iterable[FileName | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or is one of the inputs."""
    output = Path(output)
    if not output.exists():
        folder = next(each for each in Path(os.path.realpath(output)).parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            finding = f"cannot be written, as {folder} is read-only or no folder"
            raise AecliError(finding, "Write to a folder that you may change", output)
        return
    if not output.is_file():
        raise UsageError("is a folder or a device", "Give the name of a file to write", output)
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        remedy = "Inputs are never changed: give the output another name"
        raise UsageError("is both an input and the output", remedy, output)


@contextlib.contextmanager
def replacing(output: FileName) -> Iterator[Path]:
    """Yield a temporary path beside `output`, and rename it into place if the block succeeds."""
    with scratch_beside(output) as partial:
        yield partial
        partial.replace(os.path.realpath(output))


@contextlib.contextmanager
def scratch_beside(output: FileName) -> Iterator[Path]:
    """Yield an empty file in the folder of `output`, and remove it after the block."""
    check_output(output)
    target = Path(os.path.realpath(output))  # unlike Path.resolve, it bears a loop of links
    partial = target.with_name(f".aecli-{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(target.parent)
        partial.touch()
    except OSError as error:
        raise write_error(output, error) from error
    try:
        yield partial
    except (OSError, RuntimeError) as error:  # h5py raises both
        if is_out_of_room(error) or getattr(error, "filename", None) == str(partial):
            raise write_error(output, error) from error
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def is_out_of_room(error: BaseException | None) -> bool:
    """Whether `error`, or one that led to it, is a full disk or an exhausted quota."""
    if error is None:
        return False
    in_text = any(f"errno = {number}," in str(error) for number in _NO_ROOM)
    found = in_text or getattr(error, "errno", None) in _NO_ROOM
    return found or is_out_of_room(error.__context__)


def write_error(output: FileName, error: Exception) -> AecliError:
    if is_out_of_room(error):
        finding = "cannot be written: the disk is full, or the quota used up"
        return AecliError(finding, "Free some space or write elsewhere", output)
    finding = f"cannot be written ({getattr(error, 'strerror', error)})"
    return AecliError(finding, "Write to a folder that you may change, and close the file", output)


def _remove_abandoned(folder: Path) -> None:
    """Delete the temporary files that killed jobs left in `folder`."""
    for path in folder.glob(".aecli-*.part"):
        if not (owner := _PARTIAL.fullmatch(path.name)):
            continue
        import psutil

        with contextlib.suppress(OSError):  # another job may be tidying too
            if owner["host"] == _HOST:
                abandoned = not psutil.pid_exists(int(owner["pid"]))
            else:
                abandoned = time.time() - path.stat().st_mtime > _ABANDONED_AFTER_S
            if abandoned:
                path.unlink()
