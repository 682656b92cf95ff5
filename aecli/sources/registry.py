"""Which reader reads which file. A new format is one function and one line in `READERS`."""

import contextlib
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from aecli.errors import AecliError, UsageError, concerning, listing, suggestion
from aecli.records.signals import SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.store.files import require_file

Item = TypeVar("Item")


@dataclass(frozen=True)
class Reader:
    """Functions are named as `module:function` below aecli.sources, and imported when used."""

    suffixes: str
    read: str  # (path, settings) -> Source
    group: str = ""  # (paths) -> the files of each test; `read` then takes such a list


READERS = {
    "vallen": Reader(".tradb .pridb", "vallen.source:read_vallen", "vallen.database:pairs"),
    "mistras": Reader(".dta", "mistras.source:read_mistras", "mistras.parts:tests"),
    "wav": Reader(".wav .flac .rf64", "wav:read_wav"),
    "npy": Reader(".npy", "npy:read_npy"),
    "matlab": Reader(".mat", "matlab:read_matlab"),
    "tdms": Reader(".tdms", "tdms:read_tdms"),
    "tpc5": Reader(".tpc5", "tpc5:read_tpc5"),
    "hdf5": Reader(".h5 .hdf5 .hdf .he5", "hdf5:read_hdf5"),
    "raw": Reader(".raw .bin .pcm", "raw:read_raw"),
    "text": Reader(
        ".csv .tsv .txt .dat .asc .xlsx .xlsm .xls",
        "tables.source:read_text_source",
        "registry:together",
    ),
}


@dataclass(frozen=True)
class Input:
    """The files that are read as one source."""

    reader: Reader
    files: Sequence[Path]

    def open(self, settings: AcquireSettings) -> Source:
        read = pkgutil.resolve_name(f"aecli.sources.{self.reader.read}")
        with self._reading():
            source: Source = read(self.files if self.reader.group else self.files[0], settings)
        if isinstance(source, SignalSource):
            return replace(source, blocks=self._guarded(source.blocks))
        return replace(source, batches=self._guarded(source.batches))

    def _guarded(self, items: Iterable[Item]) -> Iterator[Item]:
        with self._reading():
            yield from items

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        with concerning(*self.files):
            try:
                yield
            except (AecliError, MemoryError):
                raise
            except Exception as error:  # the formats' libraries raise every kind on a bad file
                finding = f"is cut short, damaged or of another format ({error!s:.200})"
                raise AecliError(finding, "Copy it again, or name its --format") from error


def together(paths: Sequence[Path]) -> list[list[Path]]:
    return [list(paths)]


def find_inputs(paths: Sequence[Path], settings: AcquireSettings) -> list[Input]:
    """Group `paths` into sources, with the files that belong to them."""
    by_format: dict[str, list[Path]] = {}
    seen = set()
    for path in paths:
        if not path.is_dir():
            require_file(path)
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if identity in seen:
            raise UsageError("is given twice, which would double its data", "Give it once", path)
        seen.add(identity)
        by_format.setdefault(_format_of(path, settings), []).append(path)

    inputs = []
    for name, files in by_format.items():
        reader = READERS[name]
        groups = [[file] for file in files]
        if reader.group:
            groups = pkgutil.resolve_name(f"aecli.sources.{reader.group}")(files)
        inputs += [Input(reader, group) for group in groups]
    return inputs


def _format_of(path: Path, settings: AcquireSettings) -> str:
    if settings.format is not None and settings.format not in READERS:
        finding = f"--format cannot be '{settings.format}'"
        raise UsageError(finding, suggestion(settings.format, READERS))
    if path.is_dir():
        files = sorted(file for file in path.iterdir() if file.is_file())
        if settings.format not in (None, "text") or (
            files and "text" not in map(_format_by_suffix, files)
        ):
            remedy = f"Name the files to read: it holds {listing((f.name for f in files), most=4)}"
            raise AecliError("is a folder, and only text files are read by folder", remedy, path)
        return "text"
    if name := settings.format or _format_by_suffix(path):
        return name
    finding = f"the ending '{path.suffix}' is of no format that aecli reads"
    raise AecliError(finding, f"Give --format, one of {listing(READERS)}", path)


def _format_by_suffix(path: Path) -> str | None:
    suffix = path.suffix.lower()
    return next((name for name, each in READERS.items() if suffix in each.suffixes.split()), None)
