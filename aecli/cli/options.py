"""Turns a command's settings dataclass into its flags."""

import glob
import inspect
import os
from collections.abc import Callable, Iterable
from dataclasses import MISSING, Field, fields
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

import typer
from typer.models import ArgumentInfo

from aecli.errors import UsageError
from aecli.settings.base import Settings, flag, item_type, without_none
from aecli.settings.commands import TABLE_OF
from aecli.settings.config import load_settings
from aecli.store.atomic import check_output
from aecli.threads import limit_threads

Output = Annotated[Path, typer.Option("--output", "-o", help="The file to write.")]

_OTHER_OUTPUTS = ("report", "figure", "csv")
_Config = Annotated[
    Path | None, typer.Option(help="A TOML file with a table per command. Flags beat it.")
]
_Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads to use. By default, the CPUs allotted.")
]


class FlagsOf:
    """Marks a command's parameter `flags`: the flags of other commands, as far as given."""

    def __init__(self, *kinds: type[Settings]) -> None:
        self.fields = {each.name: each for kind in kinds for each in fields(kind)}


def with_settings(name: str, command: Callable[..., None]) -> Callable[..., None]:
    """Replace the parameter `settings` of `command` by a flag per field, and add shared flags."""
    parameters = dict(inspect.signature(command).parameters)
    takes_settings = "settings" in parameters
    takes_config = parameters.pop("config", None) is not None
    kind = parameters.pop("settings").annotation if takes_settings else Settings
    borrowed = parameters.pop("flags", None)
    others = get_args(borrowed.annotation)[1].fields if borrowed else {}
    positional = [key for key, parameter in parameters.items() if _is_positional(parameter)]

    def run(config: Path | None, threads: int | None, **given: Any) -> None:
        limit_threads(threads)
        given |= {key: _with_patterns_expanded(given[key]) for key in positional}
        flags = _taken(given, fields(kind))
        if borrowed:
            given["flags"] = _taken(given, others.values())
        settings = load_settings(kind, TABLE_OF[name], config, **flags)
        for output in (given.get("output"), *(vars(settings).get(key) for key in _OTHER_OUTPUTS)):
            if config and output and output.is_file():
                check_output(output, [config])
        given |= {"settings": settings} if takes_settings else {}
        given |= {"config": config} if takes_config else {}
        command(**given)

    options = {declared.name: _option(declared) for declared in (*fields(kind), *others.values())}
    keyword = inspect.Parameter.KEYWORD_ONLY
    signature = [parameter.replace(kind=keyword) for parameter in parameters.values()] + [
        inspect.Parameter(key, keyword, default=None, annotation=annotation)
        for key, annotation in (options | {"config": _Config, "threads": _Threads}).items()
    ]
    run.__signature__ = inspect.Signature(signature)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in signature}
    run.__doc__ = command.__doc__
    return run


def _taken(given: dict[str, Any], declared: Iterable[Field[Any]]) -> dict[str, Any]:
    """Take these settings out of `given`, and return the values of those that were typed."""
    texts = {each: given.pop(each.name) for each in declared}
    return {each.name: _parsed(each, text) for each, text in texts.items() if text is not None}


def _is_positional(parameter: inspect.Parameter) -> bool:
    return any(isinstance(note, ArgumentInfo) for note in get_args(parameter.annotation))


def _with_patterns_expanded(given: Any) -> Any:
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


def _option(declared: Field[Any]) -> Any:
    """The typer annotation of a setting. None stands for a flag that was not given."""
    kind, names, metavar = without_none(declared.type), flag(declared.name), None
    help = declared.metadata["help"]
    if declared.metadata["repeats"]:
        kind, metavar = list[str], declared.metadata["repeats"]
    elif get_origin(kind) is tuple:
        if get_origin(item := item_type(kind)) is Literal:
            help += f" Any of {', '.join(get_args(item))}."
        kind, metavar = str, "A,B,…"
    elif get_origin(kind) is dict:
        kind, metavar = list[str], "NAME=VALUE"
    elif kind is bool:
        names += "/" + flag(f"no_{declared.name}")
    if declared.default not in (None, MISSING, ()):
        help += f" [default: {_shown(declared.default)}]"
    return Annotated[kind | None, typer.Option(names, help=help, metavar=metavar)]


def _shown(default: Any) -> str:
    if isinstance(default, bool):
        return "on" if default else "off"
    items = default if isinstance(default, tuple) else (default,)
    return ",".join(f"{item:.10g}" if isinstance(item, float) else str(item) for item in items)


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
