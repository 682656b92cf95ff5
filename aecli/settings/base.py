"""How a setting is declared. Its name is the dataclass field, the TOML key and the flag."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from aecli.errors import UsageError, suggestion


def setting(
    default: Any,
    help: str,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    excludes: tuple[str, ...] = (),
) -> Any:
    """Declare a field of a `Settings` class.

    Its type is bool, int, float, str, Path, a Literal of strings, a tuple of one of these (the
    flag takes `a,b,c`) or dict[str, str] (the flag repeats, as `NAME=VALUE`), or one of these or
    None. Bounds apply to each number. `excludes` names the settings that say the same thing in
    another way: giving both is an error, but a flag for one displaces the other from a file.
    """
    bounds = {"at least": at_least, "above": above, "at most": at_most}
    metadata = {"help": help, "bounds": bounds, "excludes": excludes}
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def without_none(annotation: Any) -> Any:
    """`float` for `float | None`."""
    if get_origin(annotation) in (Union, UnionType):
        return next(member for member in get_args(annotation) if member is not NoneType)
    return annotation


def item_type(annotation: Any) -> Any:
    """The type of a setting's value or, for a tuple, of each of its values."""
    annotation = without_none(annotation)
    return get_args(annotation)[0] if get_origin(annotation) is tuple else annotation


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The base of each command's settings. Values are checked on construction."""

    def __post_init__(self) -> None:
        for declared in fields(self):
            value = getattr(self, declared.name)
            if value is None:
                continue
            kind = item_type(declared.type)
            if kind is Path and isinstance(value, str):
                object.__setattr__(self, declared.name, Path(value))
            for item in value if isinstance(value, tuple | list) else [value]:
                _check(declared.name, item, kind, declared.metadata["bounds"])
            for other in declared.metadata["excludes"]:
                if value is not False and getattr(self, other) not in (None, False):
                    finding = f"{flag(declared.name)} and {flag(other)} are both set"
                    raise UsageError(finding, "Give only one of them")

    def as_dict(self) -> dict[str, Any]:
        """The settings as JSON would hold them."""
        return {declared.name: _plain(getattr(self, declared.name)) for declared in fields(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _check(name: str, value: Any, kind: Any, bounds: dict[str, float]) -> None:
    if get_origin(kind) is Literal and value not in get_args(kind):
        raise UsageError(f"{flag(name)} cannot be '{value}'", suggestion(value, get_args(kind)))
    if kind in (int, float):
        inside = bounds["at least"] <= value <= bounds["at most"] and value > bounds["above"]
        if not (inside and math.isfinite(value)):
            terms = [f"{word} {edge:g}" for word, edge in bounds.items() if math.isfinite(edge)]
            remedy = f"Give a number that is {' and '.join(terms) or 'finite'}"
            raise UsageError(f"{flag(name)} cannot be {value}", remedy)
