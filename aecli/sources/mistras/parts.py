"""The files of one test: core.DTA is continued in core__2.DTA, and so on."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path

from aecli.errors import listing
from aecli.sources.mistras.messages import CONTINUATION, STAMP_BYTES

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"(.*?)(?:__([0-9]{1,6}))?", re.DOTALL)
_CLOSING = (1 + STAMP_BYTES).to_bytes(2, "little") + bytes([CONTINUATION])


def tests(paths: Sequence[Path]) -> list[list[Path]]:
    """Group `paths` by test, in order, with the files in which they say that they go on."""
    groups: list[list[Path]] = []
    for path in sorted(paths, key=_place):
        if any(path.samefile(file) for group in groups[-1:] for file in group):
            continue
        if groups and _opening_stamp(path) and _place(path)[:2] == _place(groups[-1][0])[:2]:
            groups[-1].append(path)
        else:
            groups.append([path])
        while following := _following(groups[-1][-1]):
            groups[-1].append(following)
    for group in groups:
        if _opening_stamp(group[0]):
            log.info(f"{group[0].name} continues a test whose earlier files were not given.")
        if later := [file.name for file in _later_parts(group[-1]) if _opening_stamp(file)]:
            log.info(f"{listing(later)} may continue {group[-1].name}. To read it too, name it.")
    return groups


def _place(path: Path) -> tuple[Path, str, int]:
    """A file's folder, its test's name, and its number in the test."""
    named = _NUMBERED.fullmatch(path.stem)
    assert named is not None
    return path.parent.resolve(), named[1], int(named[2] or 0)


def _later_parts(path: Path) -> list[Path]:
    _, name, number = _place(path)
    alike = [file for file in path.parent.iterdir() if file.suffix.lower() == path.suffix.lower()]
    parts = [file for file in alike if _place(file)[1] == name and file.is_file()]
    return sorted((file for file in parts if _place(file)[2] > number), key=_place)


def _opening_stamp(path: Path) -> bytes:
    """What a continuation file repeats from the end of the file before it; else nothing."""
    with path.open("rb") as file:
        head = file.read(3 + STAMP_BYTES)
    return head[3:] if head[2:3] == bytes([CONTINUATION]) else b""


def _following(path: Path) -> Path | None:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - len(_CLOSING) - STAMP_BYTES, 0))
        tail = file.read()
    if not tail.startswith(_CLOSING):
        return None
    stamp = tail.removeprefix(_CLOSING)
    return next((file for file in _later_parts(path) if _opening_stamp(file) == stamp), None)
