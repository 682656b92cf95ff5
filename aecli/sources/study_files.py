"""Finds the AE files and the load curves in a folder, and pairs them by their names."""

import contextlib
import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from aecli import limits
from aecli.errors import AecliError
from aecli.records.spellings import specimen_key, tidy
from aecli.settings.acquire import AcquireSettings, TableSettings
from aecli.sources.registry import find_inputs, format_of
from aecli.sources.tables.aewin import FILE_NAME
from aecli.sources.tables.headers import recognise
from aecli.sources.tables.layout import find_layout, is_workbook, open_pages
from aecli.sources.tables.vocabulary import FEATURES, HITS, LOAD_CURVE, Vocabulary

_FEWEST_NUMBERS = 40  # a curve or a list of hits has more, and an operator's notes fewer
# Words of a name that say what a file holds, and not which specimen it belongs to.
_OF_AE = {"ae", "ea", "hit", "hits", "raw", "recording", "recordings", "signal", "waveforms"}
_OF_PRESS = {"load", "loads", "curve", "curves", "press", "force", "stress", "mts", "instron"}
_OF_PRESS |= {"zwick", "utm", "mech", "mechanical"}
_LECROY_NAME = re.compile(r"C\d(?P<title>.*)\d{5}\.trc", re.I)  # as in C2Trace00017.trc
_ROLE = re.compile(rf"(?<![^\W_])({'|'.join(_OF_AE | _OF_PRESS)}|data|export)(?![^\W_])", re.I)


@dataclass
class StudyFiles:
    """Paths are relative to the folder."""

    specimens: dict[str, tuple[Path, Path | None]]  # AE and load
    lone_curves: list[Path]
    others: list[Path]  # files that seem to be neither AE nor a load curve


def find_study_files(folder: Path) -> StudyFiles:
    """A pair is made only where a name fits one AE file and one curve."""
    by_kind: dict[str, list[Path]] = defaultdict(list)
    logging.disable(logging.WARNING)  # the readers would describe every file
    try:
        for path in _candidates(folder):
            by_kind[_kind(path, path.relative_to(folder))].append(path.relative_to(folder))
    finally:
        logging.disable(logging.NOTSET)
    recordings, curves, unknown = by_kind["ae"], by_kind["curve"], by_kind["unknown"]
    either = by_kind["either"]
    # A file of unclear kind is taken to be the partner of a known file with a matching name.
    pairs = _paired(recordings, curves)
    pairs |= _paired(_unpaired(recordings, pairs), [*either, *unknown])
    pairs |= _paired(_unpaired([*either, *unknown], pairs), _unpaired(curves, pairs))
    tests = sorted({*recordings, *pairs, *_unpaired(either, pairs)}, key=lambda p: _order(str(p)))
    return StudyFiles(
        {name: (path, pairs.get(path)) for path, name in _specimen_names(tests, folder).items()},
        lone_curves=_unpaired(curves, pairs),
        others=[*_unpaired(unknown, pairs), *by_kind["prose"]],
    )


def _candidates(folder: Path) -> Iterator[Path]:
    """The first file of each test, and each folder that holds one test as a file for each hit."""
    seen, count = set(), 0
    for place, folders, names in os.walk(folder, followlinks=True):
        here = Path(place)
        if (real := here.resolve()) in seen or "pyvenv.cfg" in names or _holds_results(here):
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((name for name in folders if name[0] != "."), key=_order)
        names = sorted((name for name in names if not name.startswith((".", "~$"))), key=_order)
        files = [here / name for name in names if format_of(Path(name))]
        if here != folder and _are_of_one_test(files):
            files = [here]
        remedy = "Name a folder that holds one study, or write its manifest.csv first"
        limits.check(count := count + len(files), limits.MANIFEST_ROWS, "files", remedy, folder)
        yield from _without_companions(files)


def _are_of_one_test(files: Sequence[Path]) -> bool:
    """Whether they are AEwin's files of hits, or the traces that a LeCroy saved under one title."""
    traces = [found for file in files if (found := _LECROY_NAME.fullmatch(file.name))]
    if len(traces) == len(files) > 1 and len({each["title"] for each in traces}) == 1:
        return True
    return sum(bool(FILE_NAME.fullmatch(file.stem)) for file in files) > 1


def _holds_results(folder: Path) -> bool:
    return any(folder.glob("plan/acquire/*.args"))


def _without_companions(files: Sequence[Path]) -> list[Path]:
    """Vallen and Mistras systems write several files for a test, and their readers know which."""
    companions, leaders = set[Path](), set[Path]()
    # A .tradb stands for its pair, to show that the specimen has waveforms.
    for file in sorted(files, key=lambda file: file.suffix.lower() != ".tradb"):
        if file not in companions and format_of(file) in ("vallen", "mistras"):
            with contextlib.suppress(AecliError):  # its own job will say what is wrong
                others = find_inputs([file], AcquireSettings())[0].files[1:]
                companions.update(others)
                if others and file.suffix.lower() == ".tradb":
                    leaders.add(file)
    # A later test in a reused copy of a .pridb links to the first test's .tradb too.
    companions -= leaders
    return [file for file in files if file not in companions]


def _kind(path: Path, relative: Path) -> Literal["ae", "curve", "either", "unknown", "prose"]:
    """What a file holds, by its format, its headers or else the words of its path."""
    format = format_of(path)
    if path.is_dir() or format not in ("text", "tdms", "matlab", "hdf5"):
        return "ae"
    if format == "text":
        of_hits, of_curve = _quantities(path, HITS), _quantities(path, LOAD_CURVE)
        # A press may report one thing that a hit has too, such as an energy.
        if "amplitude_db" in of_hits or len(of_hits & {each.column for each in FEATURES}) > 1:
            return "ae"
        if "time_s" in of_curve and of_curve & {"load_n", "stress_pa"}:
            return "curve"
        if {"time_s", "channel"} <= of_hits:  # picks
            return "ae"
        if not _has_numbers(path):
            return "prose"
    words = {word for part in relative.parts[-2:] for word in _words(part)}
    if bool(words & _OF_AE) != bool(words & _OF_PRESS) and format != "hdf5":
        return "curve" if words & _OF_PRESS else "ae"
    return "either" if format in ("tdms", "matlab") else "unknown"


def _has_numbers(path: Path) -> bool:
    """Whether a table that nothing was recognised in may still hold readings."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return is_workbook(path) or len(re.findall(rb"\d+", file.read(2**16))) > _FEWEST_NUMBERS
    return False


def _quantities(path: Path, vocabulary: Vocabulary) -> set[str]:
    """The quantities that a table's headers name."""
    settings = TableSettings()
    try:
        layouts = [find_layout(page, vocabulary, settings) for page in open_pages(path, settings)]
    except AecliError:
        return set()
    headers = (header for layout in layouts if layout for header in layout.headers)
    return {found[0].column for header in headers if (found := recognise(header, vocabulary))}


def _words(name: str) -> list[str]:
    """The words and numbers in a name. S-01 gives the same as s1, but F_-10 keeps its sign."""
    words = re.findall(r"(?:(?<![^_ (])-)?\d+(?:[.,]\d+)?|[^\W\d_]+", tidy(name).casefold())
    return [word.lstrip("0") or "0" for word in words]


def _order(name: str) -> tuple[list[str], str]:
    return [word.zfill(20) if word.isdecimal() else word for word in _words(name)], name


def _naming_parts(path: Path) -> list[str]:
    """The names of a file and of its folders, innermost first, without words like "load"."""
    parts = map(_without_role, reversed(path.with_suffix("").parts))
    return list(dict.fromkeys(filter(None, parts)))


def _without_role(name: str) -> str:
    """The hyphen of ae-5 only joins two words, but that of -5C is a minus sign."""
    sign = "-" if re.match(r"-\d", name) else ""
    return sign + _ROLE.sub("", name).strip("_-. ")


def _paired(recordings: Sequence[Path], curves: Sequence[Path]) -> dict[Path, Path]:
    """Pairs by the whole name, then by its words, and then with one more folder at a time."""
    pairs: dict[Path, Path] = {}
    # A folder that holds all files of one kind and none of the other names no specimen.
    of_ae, of_load = ([_folders(path) for path in side] or [set()] for side in (recordings, curves))
    roles = set.intersection(*of_ae).difference(*of_load)
    roles |= set.intersection(*of_load).difference(*of_ae)
    for depth in range(1 + max((len(path.parts) for path in recordings), default=0)):
        sides: dict[tuple[str, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, paths in enumerate((recordings, curves)):
            for path in paths:
                parts = _naming_parts(path)
                key = _words(" ".join(reversed(parts[:depth]))) if depth else parts[:1]
                sides[tuple(key)][side].append(path)
        for ae, loads in sides.values():
            if len(ae) == len(loads) == 1 and len(_unpaired([*ae, *loads], pairs)) == 2:
                ours, theirs = _folders(ae[0]) - roles, _folders(loads[0]) - roles
                if ours <= theirs or theirs <= ours:  # granite/S1 is not marble/S1
                    pairs[ae[0]] = loads[0]
    return pairs


def _folders(path: Path) -> set[str]:
    return {name.casefold() for name in _naming_parts(path.with_name("ae"))}


def _unpaired(paths: Sequence[Path], pairs: dict[Path, Path]) -> list[Path]:
    taken = {*pairs, *pairs.values()}
    return [path for path in paths if path not in taken]


def _specimen_names(paths: Sequence[Path], folder: Path) -> dict[Path, str]:
    """Each file's name, with as many of its folders as set it apart, or else its whole path."""
    names: dict[Path, str] = {}
    for depth in range(1, 1 + max((len(path.parts) for path in paths), default=0)):
        tried = {
            path: "_".join(reversed(_naming_parts(path)[:depth])) or folder.resolve().name
            for path in paths
            if path not in names
        }
        counts = Counter(map(specimen_key, [*tried.values(), *names.values()]))
        names |= {path: name for path, name in tried.items() if counts[specimen_key(name)] == 1}
    return {path: names.get(path, path.as_posix()) for path in paths}
