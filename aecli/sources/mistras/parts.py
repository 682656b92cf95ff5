"""The files of one test: core.DTA is continued in core__2.DTA, and so on.

The names cannot be trusted, since AEwin reuses them for the next test. A continuation begins with
the stamp that closed the file before it, and repeats the setup and the test's starting date.
"""

import itertools
import logging
import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from aecli.errors import AecliError, listing
from aecli.sources.mistras.setup import CONTINUATION, STAMP_BYTES, TEST_START, messages, start_date

log = logging.getLogger(__name__)

_NUMBERED = re.compile(r"__[0-9]{1,6}$")
_CLOSING = (1 + STAMP_BYTES).to_bytes(2, "little") + bytes([CONTINUATION])
_FIRST_MESSAGES = 16  # the date is among them


class _Part(NamedTuple):
    path: Path
    started: datetime | None
    opening: bytes  # the stamp that it begins with; empty in the first file of a test
    closing: bytes  # the stamp that it ends with; empty in the last

    def continues(self, other: "_Part") -> bool:
        return bool(self.opening) and (self.opening, self.started) == (other.closing, other.started)


def tests(paths: Sequence[Path]) -> list[list[Path]]:
    """Group `paths` by test, in order, and add the files that continue them."""
    given = list(map(_part, paths))
    chains = [_chain(part, given) for part in given]
    later = {part.path.resolve() for chain in chains for part in chain[1:]}
    chains = [chain for chain in chains if chain[0].path.resolve() not in later]
    for chain in chains:
        if chain[0].opening:
            _refuse_namesakes(chain[0], [other[-1] for other in chains if other is not chain])
            log.info(f"{chain[0].path.name} continues a test whose earlier files were not given.")
    return [[part.path for part in chain] for chain in chains]


def _chain(first: _Part, given: Sequence[_Part]) -> list[_Part]:
    chain = [first]
    while (last := chain[-1]).closing:
        beside = (file for file in sorted(last.path.parent.iterdir()) if file.is_file())
        alike = (_part(file) for file in beside if file.suffix.lower() == last.path.suffix.lower())
        following = (part for part in itertools.chain(given, alike) if part.continues(last))
        if (part := next((each for each in following if each not in chain), None)) is None:
            break
        chain.append(part)
    return chain


def _refuse_namesakes(part: _Part, others: Sequence[_Part]) -> None:
    """Refuse `part` if another given file looks like its predecessor, but is not."""
    for other in others:
        names = listing([other.path.name, part.path.name])
        if other.started != part.started and _test_name(other.path) == _test_name(part.path):
            finding = f"are two tests, started {other.started} and {part.started}"
            raise AecliError(finding, "Acquire each into a file of its own", names)
        if other.started == part.started and part.started:
            finding = "belong to one test, but a file between them is missing or cut short"
            raise AecliError(finding, "Put that file beside them, or acquire each alone", names)


def _test_name(path: Path) -> Path:
    return path.parent.resolve() / _NUMBERED.sub("", path.stem)


def _part(path: Path) -> _Part:
    with path.open("rb") as file:
        first = list(itertools.islice(messages(file), _FIRST_MESSAGES))
        file.seek(max(path.stat().st_size - len(_CLOSING) - STAMP_BYTES, 0))
        tail = file.read()
    opening = b""
    if first and first[0][0] == CONTINUATION:
        opening, setup = first[0][1 : 1 + STAMP_BYTES], first[0][1 + STAMP_BYTES :]
        first = list(messages(setup))
    started = next((start_date(body) for body in first if body[0] == TEST_START), None)
    closing = tail[len(_CLOSING) :] if tail.startswith(_CLOSING) else b""
    return _Part(path, started, opening, closing)
