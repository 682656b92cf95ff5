"""A config file that lists every setting, commented out, with its default and its help."""

import json
import textwrap
from dataclasses import MISSING, fields
from typing import get_args, get_origin

from aecli.settings.base import Settings, item_type, without_none
from aecli.settings.commands import CHAIN, settings_class
from aecli.settings.devices import DeviceSettings
from aecli.settings.study import StudySettings

_HEADING = """\
# The settings of this study, a table per command. To change one, remove the # before it.
# make and Snakemake then redo only the jobs that it affects. Paths are relative to this file.
"""
_RAW_FILE_SETTINGS = {"sample_type", "channels", "zero_count"}
# The rules give these themselves, or they concern a live device.
_NOT_FOR_A_STUDY = {"specimen", "manifest", "stages", "load", "figure", "target", "selection"}
_NOT_FOR_A_STUDY |= {"report"} | {each.name for each in fields(DeviceSettings)} - _RAW_FILE_SETTINGS


def config_template() -> str:
    tables = [_table("study", StudySettings, set())]
    tables += [_table(name, settings_class(name), _NOT_FOR_A_STUDY) for name in CHAIN]
    return "\n".join([_HEADING, *tables])


def _table(name: str, kind: type[Settings], left_out: set[str]) -> str:
    lines = [f"[{name}]"]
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
        lines += textwrap.wrap(help, 100, initial_indent="## ", subsequent_indent="## ")
        lines.append(f"# {declared.name} = {value}")
    return "\n".join(lines) + "\n"
