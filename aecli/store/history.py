"""The history that travels with the data: every step that led to a file, oldest first."""

import platform
import secrets
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from aecli import __version__
from aecli.errors import FileName
from aecli.settings.base import Settings

_LIBRARIES = ("numpy", "scipy", "h5py", "numba", "pandas", "sklearn", "torch")


@dataclass(frozen=True)
class Step:
    id: str
    command: str
    time: str
    settings: dict[str, Any]  # resolved, with the seed
    parents: tuple[str, ...]  # file names without folders, which may be private
    versions: dict[str, str]


History = tuple[Step, ...]


def extend_history(
    command: str, settings: Settings, parents: Iterable[FileName], *earlier: History
) -> History:
    """The parents' histories, each step once, followed by this step."""
    versions = {"aecli": __version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    names = {key: value.name for key, value in vars(settings).items() if isinstance(value, Path)}
    step = Step(
        id=secrets.token_hex(8),
        command=command,
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        settings=settings.as_dict() | names,
        parents=tuple(Path(parent).name for parent in parents),
        versions=versions,
    )
    return (*merge_histories(*earlier), step)


def merge_histories(*histories: History) -> History:
    return tuple({step.id: step for history in histories for step in history}.values())
