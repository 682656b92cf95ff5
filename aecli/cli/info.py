"""Printing what `info` found."""

import importlib
import importlib.util
import json
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

import msgspec

from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.settings.base import Settings, flag
from aecli.settings.commands import CHAIN, settings_class
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts

_SHOWN_APART = ("kind", "schema_version", "simulated", "other_tables", "history", "problems")


def show_json(facts: Facts) -> None:
    """Strict JSON, in which a missing number is null."""
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts)), indent=2))


def show_info(path: Path, facts: Facts) -> None:
    simulated = ", simulated" if facts["simulated"] else ""
    say(f"{path}: {facts['kind']}{simulated} (schema {facts['schema_version']})\n")
    if importlib.util.find_spec(module := f"aecli.cli.kinds.{facts['kind']}"):
        with StoredFile(path) as stored:
            importlib.import_module(module).show(stored, facts)
    else:
        _show_plainly({name: value for name, value in facts.items() if name not in _SHOWN_APART})
    if facts["other_tables"]:
        say(f"\nTables for export --table: {listing(facts['other_tables'])}")
    _show_history(facts["history"])
    if "problems" in facts:
        say("\nWhat looks wrong")
        for problem in facts["problems"] or ["Nothing."]:
            say(f"  {problem}")
        if facts.get("share_checked", 1) < 1:
            say(f"  (From {facts['share_checked']:.1%} of the samples, evenly spread.)")


def _show_plainly(facts: Facts) -> None:
    """A line for each fact, then a table for each list of rows."""
    lines, tables = [], {}
    for name, value in facts.items():
        title = name.replace("_", " ").capitalize()
        if isinstance(value, dict):
            value = [f"{key} {item}" for key, item in value.items()]
        if not isinstance(value, list):
            lines += [] if value is None else [(title, value)]
        elif value and isinstance(value[0], dict):
            tables[title] = {key: [row[key] for row in value] for key in value[0]}
        elif value:
            lines.append((title, listing(map(str, value))))
    if lines:
        show_facts(lines)
    for title, table in tables.items():
        show_table(table, f"\n{title}")


def _show_history(history: list[Facts]) -> None:
    """A line per command, with the settings that were not the defaults."""
    say("\nHow it was made")
    repeats = Counter(step["command"] for step in history)
    for command, step in {step["command"]: step for step in history}.items():
        times = f"  (the last of {repeats[command]})" * (repeats[command] > 1)
        words = [step["time"], command, listing(step["parents"], most=3), *_flags(step)]
        say(f"  {' '.join(words)}{times}")


def _flags(step: Facts) -> Iterator[str]:
    """The step's settings as they would be typed."""
    defaults = settings_class(step["command"])() if step["command"] in CHAIN else Settings()
    default = defaults.as_dict()
    repeating = {each.name for each in fields(defaults) if each.metadata["repeats"]}
    for name, value in step["settings"].items():
        if value == default.get(name) or not (name in default or value):
            continue
        if isinstance(value, bool):
            yield flag(name if value else f"no_{name}")
            continue
        if isinstance(value, dict):
            values = [f"{key}={item}" for key, item in value.items()]
        elif isinstance(value, list):
            values = value if name in repeating else [",".join(map(str, value))]
        else:
            values = [str(value)]
        yield from (f"{flag(name)} {shlex.quote(each)}" for each in values)
