"""Outputs appear whole or not at all, and never replace an input or what was recorded live."""

import contextlib
import errno
import os
import re
import secrets
import socket
import time
import zlib
from collections.abc import Iterable, Iterator
from enum import Enum
from pathlib import Path
from typing import BinaryIO

from aecli.errors import AecliError, FileName, UsageError

_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(r"\.aecli-(?P<host>\w{8})-(?P<pid>\d{1,9})-\w{8}\.part")
_ABANDONED_AFTER_S = 24 * 3600  # without a write, for a process on another host
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MARKED_BYTES = 4096


class RunMark(Enum):
    """The state of the run that writes a growing file. It is kept in the file's first bytes.

    A lock would not do: many cluster file systems have none, or none that other nodes see.
    """

    GOING = b"aecli run: going on"
    RECORDED = b"aecli run: recorded"
    REPLAYED = b"aecli run: replayed"  # from a finished file, so it can be made again


_PROTECTED = {
    RunMark.GOING: "is the output of a run that is still going or was killed",
    RunMark.RECORDED: "was recorded live",
}


def has_mark(file: BinaryIO, mark: bytes) -> bool:
    """Search the bytes, because HDF5 cannot read a file in the middle of a commit."""
    file.seek(0)
    start = file.read(_MARKED_BYTES)
    return start.startswith(b"\x89HDF") and mark in start


def check_output(output: FileName, inputs: Iterable[FileName | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or must not be replaced."""
    _check_writable(output := Path(output))
    if not output.exists():
        return
    if any(path and Path(path).exists() and output.samefile(path) for path in inputs):
        remedy = "Inputs are never changed: give the output another name"
        raise UsageError("is both an input and the output", remedy, output)
    with contextlib.suppress(OSError), output.open("rb") as file:
        for mark, what in _PROTECTED.items():
            if has_mark(file, mark.value):
                raise not_replaced(output, what)


def not_replaced(output: FileName, what: str) -> AecliError:
    remedy = "Give the output another name, or delete the file if it is no longer needed"
    return AecliError(f"{what}, and is not replaced", remedy, output)


def _check_writable(output: Path) -> None:
    if not output.exists():
        folder = next(each for each in Path(os.path.realpath(output)).parents if each.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            finding = f"cannot be written, as {folder} is read-only or is not a folder"
            raise AecliError(finding, "Write to a folder that you may change", output)
    elif not output.is_file():
        raise UsageError("is a folder or a device", "Give the name of a file to write", output)


@contextlib.contextmanager
def replacing(output: FileName) -> Iterator[Path]:
    """Yield a temporary path beside `output`, and rename it into place if the block succeeds."""
    check_output(output)
    with scratch_beside(output) as partial:
        yield partial
        check_output(output)  # a live run may have begun there meanwhile
        partial.replace(os.path.realpath(output))


def temporary_name(target: Path) -> Path:
    """A hidden name beside `target`. If this job is killed, a later one deletes that file."""
    return target.with_name(f".aecli-{_HOST}-{os.getpid()}-{secrets.token_hex(4)}.part")


def is_temporary(path: FileName | None) -> bool:
    return bool(path and _PARTIAL.fullmatch(Path(path).name))


@contextlib.contextmanager
def scratch_beside(output: FileName) -> Iterator[Path]:
    """Yield an empty file in the folder of `output`, and remove it after the block."""
    _check_writable(Path(output))
    target = Path(os.path.realpath(output))  # Path.resolve would fail on a loop of links
    partial = temporary_name(target)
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
        finding = "cannot be written: the disk is full, or the quota is used up"
        return AecliError(finding, "Free some space or write elsewhere", output)
    finding = f"cannot be written ({getattr(error, 'strerror', error)})"
    return AecliError(finding, "Close it in other programs, or write to another folder", output)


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
