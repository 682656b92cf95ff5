"""Turns settings into flags, and what was typed back into values."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click

from aecli.errors import UsageError
from aecli.settings.base import flag, item_type, without_none


def instead(action: Callable[[], None]) -> dict[str, Any]:
    """The arguments of `click.Option` that make a flag run `action` instead of the command."""

    def callback(context: click.Context, _: click.Parameter, wanted: bool) -> None:
        if wanted:
            action()
            context.exit()

    return {"callback": callback, "is_eager": True, "expose_value": False}


class _Whole(click.types.IntParamType):
    """A whole number. It may be written as 250.0, which is how a script often prints it."""

    def convert(self, value: Any, *place: Any) -> Any:
        value = re.sub(r"\.0+$", "", str(value))
        return super().convert(value, *place)


class FromLeast(_Whole, click.IntRange):
    """A whole number with a minimum."""


def option_for(declared: Field[Any]) -> click.Option:
    """The flag of a setting. Its value is None, or empty, if it was not given."""
    kind, names = without_none(declared.type), flag(declared.name)
    help, metavar, repeats = declared.metadata["help"], None, False
    if declared.metadata["repeats"] or get_origin(kind) is dict:
        kind, metavar, repeats = str, declared.metadata["repeats"] or "NAME=VALUE", True
    elif get_origin(kind) is tuple:
        if get_origin(item := item_type(kind)) is Literal:
            help += f" Any of {', '.join(get_args(item))}."
        kind, metavar = str, "A,B,…"
    elif get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind))
    elif kind is bool:
        names += "/" + flag(f"no_{declared.name}")
    if declared.default not in (None, MISSING, ()):
        help += f" [default: {_shown(declared.default)}]"
    return click.Option(
        [declared.name, names],
        type={Path: click.Path(path_type=Path), int: _Whole()}.get(kind, kind),
        default=None,
        multiple=repeats,
        help=help,
        metavar=metavar,
    )


def _shown(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    items = default if isinstance(default, tuple) else (default,)
    return ",".join(f"{item:.10g}" if isinstance(item, float) else str(item) for item in items)


def taken(given: dict[str, Any], declared: Iterable[Field[Any]]) -> dict[str, Any]:
    """Take these settings out of `given`, and return the values of those that were typed."""
    texts = {each: given.pop(each.name) for each in declared}
    return {
        each.name: _parsed(each, text) for each, text in texts.items() if text not in (None, ())
    }


def _parsed(declared: Field[Any], given: Any) -> Any:
    origin, name = get_origin(without_none(declared.type)), flag(declared.name)
    if origin is dict:
        pairs = [pair.partition("=") for pair in given]
        if not all(key.strip() and equals for key, equals, _ in pairs):
            raise UsageError(f"{name} got {', '.join(given)}", f"Write it as {name} NAME=VALUE")
        return {key.strip(): value.strip() for key, _, value in pairs}
    if origin is tuple and not declared.metadata["repeats"]:
        item = item_type(declared.type)
        convert = item if item in (int, float) else str
        try:
            return tuple(convert(part.strip()) for part in given.split(",") if part.strip())
        except ValueError as error:
            remedy = "Give numbers with commas between them"
            raise UsageError(f"{name} cannot be '{given}'", remedy) from error
    return given


def with_patterns_expanded(given: Any) -> Any:
    """One file name or several, with `*` and `?` expanded. Windows' shells leave that to us."""
    if isinstance(given, list | tuple):
        return [match for name in given for match in _matches(name)]
    first, *others = _matches(given)
    if others:
        finding = f"matches {len(others) + 1} files, but this command takes one"
        raise UsageError(finding, "Name one of them", given)
    return first


def _matches(name: Any) -> list[Any]:
    if not {"*", "?"} & set(str(name)) or os.path.lexists(name):
        return [name]
    pattern = str(name).replace("[", "[[]")  # brackets are common in file names
    return [type(name)(match) for match in sorted(glob.glob(pattern))] or [name]  # noqa: PTH207
