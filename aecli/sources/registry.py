"""Which reader reads which file. A new format is one function and one line in `READERS`."""

import contextlib
import itertools
import pkgutil
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from aecli.errors import AecliError, UsageError, blaming_the_file, concerning, listing, suggestion
from aecli.records.signals import SignalSource, Source
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import (
    AXES,
    BARE_SAMPLES,
    COLUMNS,
    COUNTS,
    DATASETS,
    FILES,
    HEADER,
    PRETRIGGER,
    RAW_FILE,
    UNSTATED_ZERO,
    WORKBOOK,
    Need,
)
from aecli.sources.hdf5 import stored_history
from aecli.store.files import require_file
from aecli.store.history import History

Item = TypeVar("Item")


@dataclass(frozen=True)
class FormatReader:
    """Functions are named as `module:function` below aecli.sources, and imported when used."""

    suffixes: str
    read: str  # (path, settings) -> Source
    offers: tuple[Need, ...] = ()  # the needs of settings that this format can meet
    group: str = ""  # (paths) -> the files of each test; `read` then takes such a list

    @property
    def joins(self) -> bool:
        """Whether it is given all its files at once, and joins them itself."""
        return self.group == _TOGETHER


_TOGETHER = "registry:together"
_SAMPLES = (UNSTATED_ZERO, COUNTS)
_ARRAY = (*_SAMPLES, AXES, PRETRIGGER)

READERS: dict[str, FormatReader] = {
    "vallen": FormatReader(
        ".tradb .pridb", "vallen.source:read_vallen", (), "vallen.database:pairs"
    ),
    "mistras": FormatReader(".dta", "mistras.source:read_mistras", (), "mistras.parts:tests"),
    "wav": FormatReader(".wav .flac .rf64", "wav:read_wav", (COUNTS,)),
    "npy": FormatReader(".npy", "arrays:read_npy", _ARRAY),
    "matlab": FormatReader(".mat", "matlab:read_matlab", (*_ARRAY, DATASETS, COLUMNS)),
    "tdms": FormatReader(".tdms", "tdms:read_tdms", (*_SAMPLES, AXES, DATASETS)),
    "tpc5": FormatReader(".tpc5", "tpc5:read_tpc5", (AXES, DATASETS)),
    "hdf5": FormatReader(".h5 .hdf5 .hdf .he5", "hdf5:read_hdf5", (*_ARRAY, DATASETS)),
    "raw": FormatReader(".raw .bin .pcm", "arrays:read_raw", (*_ARRAY, BARE_SAMPLES, RAW_FILE)),
    "seismic": FormatReader(
        ".mseed .miniseed .msd .sac .sg2 .seg2", "seismic:read_seismic", _SAMPLES, _TOGETHER
    ),
    "lecroy": FormatReader(".trc", "lecroy:read_lecroy", (), _TOGETHER),
    "text": FormatReader(
        ".csv .tsv .txt .dat .asc .lvm .xlsx .xlsm .xls",
        "tables.source:read_text_source",
        (HEADER, WORKBOOK, COLUMNS, PRETRIGGER),
        _TOGETHER,
    ),
}
_FORMATS = {suffix: name for name, each in READERS.items() for suffix in each.suffixes.split()}

# Formats that are not read, and how their own programs can save one that is.
_UNREAD = {
    ".wfs": ("a Mistras stream", "Export it from AEwin as text (ASCII waveforms)"),
    ".psdata": ("PicoScope's own file", "Save it from PicoScope as .mat or .csv"),
    ".wfm": ("an oscilloscope's own file", "Save it from the oscilloscope as .csv"),
}


@dataclass(frozen=True)
class Input:
    """The files that are read as one source."""

    reader: FormatReader
    files: Sequence[Path]

    def open(self, settings: AcquireSettings) -> Source:
        read = pkgutil.resolve_name(f"aecli.sources.{self.reader.read}")
        with self._reading():
            source: Source = read(self.files if self.reader.group else self.files[0], settings)
        if isinstance(source, SignalSource):
            seekable = source.seekable
            if seekable:
                seekable = replace(seekable, read=self._reading()(seekable.read))
            return replace(source, blocks=self._guarded(source.blocks), seekable=seekable)
        return replace(source, batches=self._guarded(source.batches))

    def _guarded(self, items: Iterable[Item]) -> Iterator[Item]:
        with self._reading():
            yield from items

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        finding = "is cut short, damaged or of another format"
        remedy = "Copy it again, or name its --format"
        with concerning(*self.files), blaming_the_file(finding, remedy):
            yield


def together(paths: Sequence[Path]) -> list[list[Path]]:
    return [list(paths)]


def find_inputs(paths: Sequence[Path], settings: AcquireSettings, *also: Need) -> list[Input]:
    """Group `paths` into sources, with their other files. `also` adds to the readers' offers."""
    if settings.format is not None and settings.format not in READERS:
        finding = f"--format cannot be '{settings.format}'"
        raise UsageError(finding, suggestion(settings.format, READERS))
    by_format: dict[str, list[Path]] = {}
    for path in paths:
        name, files = _in_folder(path, settings) if path.is_dir() else _one_file(path, settings)
        by_format.setdefault(name, []).extend(files)
    require_distinct(itertools.chain(*by_format.values()))
    with concerning(*paths):
        settings.check()
        offers = (need for name in by_format for need in READERS[name].offers)
        settings.check_source(FILES, *also, *offers)

    inputs = []
    for name, files in by_format.items():
        reader = READERS[name]
        groups = [[file] for file in files]
        if reader.group:
            groups = pkgutil.resolve_name(f"aecli.sources.{reader.group}")(files)
        inputs += [Input(reader, group) for group in groups]
    return inputs


def files_read(inputs: Sequence[Input]) -> list[Path]:
    """The files that an output must not replace. It may replace an .h5 file in a given folder."""
    files = [file for each in inputs for file in each.files]
    inside = [file for folder in files if folder.is_dir() for file in folder.iterdir()]
    return files + [file for file in inside if file.suffix != ".h5"]


def stored_histories(inputs: Sequence[Input]) -> list[History]:
    """The histories of the inputs that aecli wrote."""
    return [stored_history(each.files[0]) for each in inputs if each.reader is READERS["hdf5"]]


def _one_file(path: Path, settings: AcquireSettings) -> tuple[str, list[Path]]:
    require_file(path)
    if name := settings.format or format_of(path):
        return name, [path]
    if unread := _UNREAD.get(path.suffix.lower()):
        raise AecliError(f"is {unread[0]}, which aecli does not read", unread[1], path)
    finding = f"the ending '{path.suffix}' belongs to no format that aecli reads"
    raise AecliError(finding, f"Give --format, one of {listing(READERS)}", path)


def _in_folder(folder: Path, settings: AcquireSettings) -> tuple[str, list[Path]]:
    """The format of a folder's files, and those files. The text reader takes the folder itself."""
    try:
        files = [each for each in folder.iterdir() if each.is_file() and each.name[0] != "."]
    except OSError as error:
        finding = f"cannot be read ({error.strerror})"
        raise AecliError(finding, "Check its permissions", folder) from error
    # An HDF5 file there is most likely an earlier output.
    formats = sorted({name for name in map(format_of, files) if name} - {"hdf5"})
    if settings.format is None and len(formats) > 1:
        finding = f"is a folder with files of several formats ({listing(formats)})"
        raise AecliError(finding, "Choose one with --format, or name the files", folder)
    name = settings.format or next(iter(formats), "")
    if name == "text":
        return name, [folder]
    files = [file for file in files if format_of(file) == name]
    if not files:
        raise AecliError("is a folder with no file to read", "Name the files themselves", folder)
    for file in files:
        require_file(file)
    return name, sorted(files, key=lambda file: (len(file.name), file.name))  # 10 after 2


def format_of(path: Path) -> str | None:
    return _FORMATS.get(path.suffix.lower())


def require_distinct(paths: Iterable[Path]) -> None:
    seen = set()
    for path in paths:
        status = path.stat()
        identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        if identity in seen:
            raise UsageError("is given twice, which would double its data", "Give it once", path)
        seen.add(identity)
