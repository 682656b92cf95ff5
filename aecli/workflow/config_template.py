"""A config file that lists every setting, commented out, with its default and its help."""

import json
import textwrap
from collections.abc import Mapping
from dataclasses import MISSING, fields
from typing import get_args, get_origin

from aecli.settings.base import Settings, item_type, without_none
from aecli.settings.cells import OF_A_DEVICE
from aecli.settings.commands import CHAIN, MODELS, settings_class
from aecli.settings.study import StudySettings

_HEADING = """\
# The settings of this study, a table per command. To change one, remove the # before it.
# make and Snakemake then redo only the jobs that it affects. Paths are relative to this file.
# To change one for a single specimen, give the manifest a column such as label.clock_offset_s.
"""
# Settings that the study's jobs set themselves, or that concern one specimen or a live device.
_LEFT_OUT = {
    "acquire": {"specimen", *OF_A_DEVICE},
    "label": {"manifest", "stages", "load", "figure", "start_s"},
    "locate": {"manifest"},
    "summarize": {"by", "left_out", "report", "figures", "views"},
    "select": {"target", "task"},
    "evaluate": {"report"},
} | {f"train-{kind}": {"target", "task", "selection", "features"} for kind in MODELS}


def config_template(chosen: Mapping[str, Mapping[str, object]] | None = None) -> str:
    """The text of the file. The values `chosen`, by table and key, are set in it."""
    kinds = {"study": StudySettings} | {name: settings_class(name) for name in CHAIN}
    tables = [_table(name, kind, (chosen or {}).get(name, {})) for name, kind in kinds.items()]
    return "\n".join([_HEADING, *tables])


def _table(name: str, kind: type[Settings], chosen: Mapping[str, object]) -> str:
    lines, left_out = [f"[{name}]"], _LEFT_OUT.get(name, ())
    for declared in (each for each in fields(kind) if each.name not in left_out):
        help, item = declared.metadata["help"], item_type(declared.type)
        if choices := [each for each in get_args(item) if isinstance(each, str)]:
            help += f" Choices: {', '.join(choices)}."
        if declared.default is MISSING:
            value = '{ name = "value" }'
        elif declared.default is None:
            value = '"…"' if item not in (int, float, bool) else "…"
            value = f"[{value}]" if get_origin(without_none(declared.type)) is tuple else value
        else:
            value = json.dumps(declared.default)
        lines += [f"## {line}" for line in textwrap.wrap(help, 97, break_on_hyphens=False)]
        if declared.name in chosen:
            lines.append(f"{declared.name} = {json.dumps(chosen[declared.name])}")
        else:
            lines.append(f"# {declared.name} = {value}")
    return "\n".join(lines) + "\n"
