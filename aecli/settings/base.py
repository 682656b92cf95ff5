"""How a setting is declared. Its name is the dataclass field, the TOML key and the flag."""

import logging
import math
import os
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, dataclass, field, fields
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, Union, get_args, get_origin

from aecli.errors import UsageError, suggestion
from aecli.settings.needs import Need

log = logging.getLogger(__name__)

# For each type of setting: what Python callers may give, and how a message names it.
_ACCEPTED: dict[type, tuple[Any, str]] = {
    int: (Integral, "a whole number"),
    float: (Real, "a number"),
    str: (str, "text"),
    Path: (str | os.PathLike, "a path"),
}


def setting(
    default: Any,
    help: str,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    excludes: tuple[str, ...] = (),
    repeats: str | None = None,
    may_be_empty: bool = False,
    needs: Need | tuple[Need, ...] = (),
    met: tuple[Any, ...] = (),
) -> Any:
    """Declare a field of a `Settings` class.

    Its type is bool, int, float, str, Path, a Literal of strings, a tuple of one of these (the
    flag takes `a,b,c`) or dict[str, str] (the flag repeats, as `NAME=VALUE`), or one of these or
    None. Bounds apply to each number.

    `excludes` names the settings that say the same thing in another way: giving both is an
    error, but a flag for one displaces the other from a file. `repeats` makes the flag of a tuple
    of texts repeat, in place of splitting at commas, and names its value in the help. A tuple may
    be empty only if that is its default, or with `may_be_empty`.

    A flag is refused if something that it `needs` is absent, since it would have no effect. The
    values in `met` are accepted even then, because they ask for what happens anyway.
    """
    metadata = {
        "help": help,
        "bounds": {"at least": at_least, "above": above, "at most": at_most},
        "excludes": excludes,
        "repeats": repeats,
        "may_be_empty": may_be_empty or default == (),
        "needs": needs if isinstance(needs, tuple) else (needs,),
        "met": met,
    }
    if isinstance(default, dict):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_set(value: Any) -> bool:
    """Whether a value is neither None nor False. Zero counts as set."""
    return value is not None and value is not False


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
    """The base of each command's settings, whose docstring is the command's help.

    Values are checked on construction.
    """

    from_config = frozenset[str]()  # the names whose values came from a config; not a field
    all_need: ClassVar[tuple[Need, ...]] = ()  # needs that apply to every setting
    # The headings of `--help`, each with the names of its settings. Those under none come first.
    headings: ClassVar[dict[str, str]] = {}

    def __init_subclass__(cls) -> None:
        # `dataclass` would replace an inherited repr, so each subclass gets this one as its own.
        cls.__repr__ = Settings.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        changed = (f"{name}={value!r}" for name, value in self.changed().items())
        return f"{type(self).__name__}({', '.join(changed)})"

    def __post_init__(self) -> None:
        for declared in fields(self):
            object.__setattr__(
                self, declared.name, _checked(declared, getattr(self, declared.name))
            )
        for declared in fields(self):
            for other in declared.metadata["excludes"]:
                if is_set(getattr(self, declared.name)) and is_set(getattr(self, other)):
                    finding = f"{flag(declared.name)} and {flag(other)} are both set"
                    raise UsageError(finding, "Give only one of them")

    @classmethod
    def by_heading(cls) -> dict[str, str]:
        """Each setting's heading in the help, in the help's order. Everyday ones have none."""
        headed = {
            name: heading
            for base in cls.__mro__
            for heading, names in vars(base).get("headings", {}).items()
            for name in names.split()
        }
        return {each.name: "" for each in fields(cls) if each.name not in headed} | headed

    def changed(self) -> dict[str, Any]:
        """The settings that differ from their defaults."""
        return {
            each.name: value
            for each in fields(self)
            if (value := getattr(self, each.name))
            != ({} if each.default is MISSING else each.default)
        }

    def check(self, found: Mapping[Need, object] | None = None) -> None:
        """Refuse each flag that has a need whose value in `found` is false.

        With no argument, it checks the needs that depend only on other settings.
        """
        changed = self.changed()
        for each in (each for each in fields(self) if each.name in changed):
            for need in (*self.all_need, *each.metadata["needs"]):
                present = self._holds(need) if found is None else found.get(need, True)
                if not (present or changed[each.name] in each.metadata["met"]):
                    self.refuse(each.name, need.lack)
                    break

    def refuse(self, name: str, lack: str) -> None:
        """Refuse a flag that has no effect.

        A value from a config or a model is only reported, since those serve files of several kinds.
        """
        if name not in self.from_config:
            given = flag(f"no_{name}" if getattr(self, name) is False else name)
            raise UsageError(f"{given} does nothing {lack}", "Leave it out")
        log.info(f"The setting {name} does nothing {lack}.")

    def in_use(self) -> list[str]:
        """The settings that have an effect, given the values of the others."""
        return [each.name for each in fields(self) if all(map(self._holds, each.metadata["needs"]))]

    def _holds(self, need: Need) -> bool:
        return need.holds is None or bool(need.holds(self))

    def as_dict(self) -> dict[str, Any]:
        """The settings as JSON would hold them."""
        return {declared.name: _plain(getattr(self, declared.name)) for declared in fields(self)}


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value


def _checked(declared: Field[Any], value: Any) -> Any:
    """`value` in the declared type, within its bounds."""
    kind = without_none(declared.type)
    if value is None and kind is not declared.type:
        return None
    if get_origin(kind) is dict:
        if not isinstance(value, Mapping):
            raise _wrong_type(declared, value, "a dict of names and values")
        return {str(key): str(item) for key, item in value.items()}
    if get_origin(kind) is not tuple:
        return _checked_item(declared, value)
    if isinstance(value, str) or not isinstance(value, Iterable):
        raise _wrong_type(declared, value, f"a list, such as [{value!r}]")
    items = tuple(_checked_item(declared, item) for item in value)
    if not (items or declared.metadata["may_be_empty"]):
        raise UsageError(f"{flag(declared.name)} is empty", "Give at least one value")
    return items


def _checked_item(declared: Field[Any], value: Any) -> Any:
    kind, name = item_type(declared.type), flag(declared.name)
    if get_origin(kind) is Literal:
        if value not in get_args(kind):
            raise UsageError(f"{name} cannot be '{value}'", suggestion(str(value), get_args(kind)))
        return value
    if kind is bool:
        if value not in (True, False):
            raise _wrong_type(declared, value, "True or False")
        return bool(value)
    if kind is int and isinstance(value, float) and value.is_integer():
        value = int(value)
    accepted, wanted = _ACCEPTED[kind]
    if isinstance(value, bool) or not isinstance(value, accepted):
        raise _wrong_type(declared, value, wanted)
    value, bounds = kind(value), declared.metadata["bounds"]
    if kind in (int, float):
        inside = bounds["at least"] <= value <= bounds["at most"] and value > bounds["above"]
        if not (inside and math.isfinite(value)):
            terms = [f"{word} {edge:g}" for word, edge in bounds.items() if math.isfinite(edge)]
            remedy = f"Give a number that is {' and '.join(terms) or 'finite'}"
            raise UsageError(f"{name} cannot be {value:g}", remedy)
    return value


def _wrong_type(declared: Field[Any], value: Any, wanted: str) -> UsageError:
    finding = f"{declared.name} cannot be the {type(value).__name__} {value!r}"
    return UsageError(finding, f"Give {wanted}")
