"""Settings for one specimen: the cells of a manifest's columns `STEP.KEY`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from aecli.errors import UsageError, listing, suggestion
from aecli.settings.acquire import DeviceSettings
from aecli.settings.base import item_type, without_none
from aecli.settings.commands import COMMANDS, OF_A_SPECIMEN, settings_class

Cells = Mapping[str, Mapping[str, Any]]  # by step, then by key

_DOTTED = re.compile(r"([a-z][\w -]*?) ?\. ?([a-z][\w -]*)", re.ASCII)
_PART = re.compile(r"""(?:(?<!\w)(?:'[^']*'|"[^"]*")(?!\w)|[^;])+""")
_TRUTHS = {"yes": True, "true": True, "on": True, "1": True}
_TRUTHS |= {"no": False, "false": False, "off": False, "0": False}

# Settings that a study gives in another way, and what to use instead.
IN_A_STUDY = {
    "acquire.specimen": "the column specimen",
    "label.manifest": "manifest under [study]",
    "label.stages": "stages under [study]",
    "label.load": "the column load",
    "label.figure": "the study report",
    "locate.sensors": "the column sensors",
    "locate.manifest": "the column sensors",
}
OF_A_DEVICE = {each.name for each in fields(DeviceSettings)}
OF_A_DEVICE -= {"sample_type", "channels", "zero_count"}  # raw files need these too


def settings_of(step: str) -> dict[str, Field[Any]]:
    """The settings of a step that can be set for one specimen."""
    return {
        each.name: each
        for each in fields(settings_class(step))
        if f"{step}.{each.name}" not in IN_A_STUDY
        and not (step == "acquire" and each.name in OF_A_DEVICE)
    }


def dotted_name(key: str) -> str | None:
    """The column that sets `key`, if a specimen's step has such a setting."""
    return next((f"{step}.{key}" for step in OF_A_SPECIMEN if key in settings_of(step)), None)


def step_and_key(header: str) -> tuple[str, str] | None:
    """What a manifest's column sets. None if it is a label."""
    if not (dotted := _DOTTED.fullmatch(header.casefold())):
        return None
    step, key = re.sub("[_ ]", "-", dotted[1]), re.sub("[- ]", "_", dotted[2])
    if " " in dotted[2] and step not in OF_A_SPECIMEN:  # such as "No. of cycles"
        return None
    if step in OF_A_SPECIMEN and key in settings_of(step):
        return step, key
    if instead := IN_A_STUDY.get(f"{step}.{key}"):
        raise UsageError(f"the column '{header}' cannot be set in a study", f"Use {instead}")
    if step in COMMANDS and step not in OF_A_SPECIMEN:
        finding = f"the column '{header}' names {step}, which is not run for each specimen"
        raise UsageError(finding, f"Set {key} under [{step}] in the config")
    elsewhere = dotted_name(key)
    if step in OF_A_SPECIMEN:
        remedy = suggestion(key, settings_of(step))
        finding = f"the column '{header}' names no setting of {step}"
    else:
        remedy = f"Begin it with one of {listing(OF_A_SPECIMEN)}. If it is a label, drop the dot"
        finding = f"the column '{header}' names no step"
    raise UsageError(finding, f"Use '{elsewhere}' if you meant that" if elsewhere else remedy)


def cell_parts(cell: str) -> list[str]:
    """Split a cell at its semicolons, except at those within quotes."""
    return [part.strip() for part in _PART.findall(cell) if part.strip()]


def cell_value(
    declared: Field[Any], cell: str, folder: Path, number: Callable[[str], float | None]
) -> Any:
    """The value of a setting that is written in a cell. Semicolons separate several values.

    Paths are relative to `folder`, and `number` reads a number as the manifest writes them.
    """
    origin, kind = get_origin(without_none(declared.type)), item_type(declared.type)
    parts = cell_parts(cell)
    if origin is dict:
        pairs = [part.partition("=") for part in parts]
        if not all(name.strip() and equals for name, equals, _ in pairs):
            raise UsageError(f"cannot be '{cell}'", "Write NAME=VALUE, with ; between several")
        return {name.strip(): value.strip() for name, _, value in pairs}
    if origin is not tuple:
        return _item(kind, cell, folder, number)
    if ";" not in cell and not declared.metadata["repeats"]:
        parts = [part.strip() for part in cell.split(",")]
    return tuple(_item(kind, part, folder, number) for part in parts)


def _item(kind: Any, text: str, folder: Path, number: Callable[[str], float | None]) -> Any:
    if get_origin(kind) is Literal:
        if text.casefold() not in get_args(kind):
            raise UsageError(f"cannot be '{text}'", suggestion(text, get_args(kind)))
        return text.casefold()
    if kind is bool:
        if text.casefold() not in _TRUTHS:
            raise UsageError(f"cannot be '{text}'", "Write yes or no")
        return _TRUTHS[text.casefold()]
    if kind in (int, float):
        if (value := number(text)) is None or (kind is int and not value.is_integer()):
            wanted = "a whole number" if kind is int else "a number"
            raise UsageError(f"cannot be '{text}'", f"Write {wanted} alone, with no unit")
        return kind(value)
    return folder / text.replace("\\", "/") if kind is Path else text
