"""Errors that a user can act on: which file, what was found, what to do."""

import difflib
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike

FileName = str | PathLike[str]

MAKE_IT_AGAIN = "Copy it again, or rerun the command that made it"  # a damaged file of aecli's own

_BUGS = (AttributeError, TypeError, NameError, ImportError, AssertionError)
# The libraries that decode users' files. On a bad file they raise errors of every kind.
_DECODERS = {"h5py", "nptdms", "obspy", "python_calamine", "scipy", "soundfile", "xlrd"}


class AecliError(Exception):
    """A job cannot be done. The command line prints it and exits with 1."""

    exit_code = 1

    def __init__(self, finding: str, remedy: str, file: FileName | None = None) -> None:
        super().__init__(finding, remedy)
        self.finding, self.remedy, self.file = finding, remedy, file

    def __str__(self) -> str:
        where = "" if self.file is None else f"{self.file}: "
        return f"{where}{self.finding.rstrip('.')}. {self.remedy.rstrip('.')}."


class UsageError(AecliError):
    """The settings are wrong whatever the data. The command line exits with 2."""

    exit_code = 2


class MultipleErrors(UsageError):
    """Errors that are reported together, so that the user can correct them all at once."""

    def __init__(self, errors: Sequence[AecliError]) -> None:
        super().__init__(errors[0].finding, errors[0].remedy, errors[0].file)
        self.errors = errors

    def __str__(self) -> str:
        return "\n  ".join([f"{len(self.errors)} things to correct:", *map(str, self.errors)])


def raise_all(errors: Sequence[AecliError]) -> None:
    """Raise `errors` as one, if there are any."""
    if distinct := list({str(error): error for error in errors}.values()):
        raise distinct[0] if len(distinct) == 1 else MultipleErrors(distinct)


@contextmanager
def concerning(*files: FileName) -> Iterator[None]:
    """Add the names of `files` to any error in the block that names no file."""
    try:
        yield
    except AecliError as error:
        if error.file is None:
            error.file = listing(map(str, files), most=3)
        raise


@contextmanager
def blaming_the_file(finding: str, remedy: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into one message."""
    try:
        yield
    except (AecliError, MemoryError):
        raise
    except BaseException as error:
        # A library in Rust may panic, which is no Exception.
        failed = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        frames = traceback.walk_tb(error.__traceback__)
        packages = {frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames}
        packages.add(type(error).__module__.partition(".")[0])  # compiled code has no frames
        is_ours = not packages & _DECODERS
        if not failed or (is_ours and isinstance(error, _BUGS)):
            raise
        if is_ours:  # a damaged file and a bug in our own code both raise KeyError or ValueError
            remedy += ". If the file is intact, report this with the output of AECLI_TRACEBACK=1"
        raise AecliError(f"{finding} ({error!s:.200})", remedy) from error


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names with commas, and count those past the first `most`."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A remedy for an unknown name: the nearest known one, or else all of them."""
    known = list(known)
    if nearest := difflib.get_close_matches(name, known, n=1):
        return f"Use '{nearest[0]}' if that is what you meant"
    return f"Choose from {listing(known, most=40)}"
