"""What `info` prints."""

import json
import pkgutil
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path

import msgspec

from aecli.cli.commands import step
from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.settings.base import Settings, flag
from aecli.settings.commands import CHAIN, settings_class
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts, record_kind

_SHOWN_APART = ("kind", "schema_version", "simulated", "other_tables", "history", "problems")
_ROWS_SHOWN = 20
# For these kinds, `info` prints what their command printed.
_PRINTERS = {
    "selection": "learning:show_selection",
    "model": "learning:show_model",
    "predictions": "learning:show_predictions",
    "evaluation": "learning:show_evaluations",
    "summary": "commands.summary:show_summary",
    "calibration": "commands.events:show_calibration",
}


def run_info(file: Path, as_json: bool) -> None:
    facts = step("info")(file)
    if as_json:  # msgspec makes it strict JSON, in which a missing number is null
        print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts)), indent=2))
    else:
        _show_info(file, facts)


def _show_info(path: Path, facts: Facts) -> None:
    simulated = ", simulated" if facts["simulated"] else ""
    say(f"{path}: {facts['kind']}{simulated} (schema {facts['schema_version']})\n")
    if (kind := facts["kind"]) == "recording":
        show_facts([*_source_lines(facts), *_recording_lines(facts)])
    elif kind in ("hits", "features"):
        _show_hits(facts)
    elif kind in _PRINTERS:
        with StoredFile(path) as stored:
            content = stored.record(record_kind(kind).content)
        simulation = [facts["simulated"]] * (kind == "evaluation")
        pkgutil.resolve_name(f"aecli.cli.{_PRINTERS[kind]}")(content, *simulation)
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


def _source_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    gain = "" if facts["gain_db"] is None else f", {facts['gain_db']:g} dB of gain removed"
    yield "Source", facts["source_format"] + gain
    if facts["sample_rate_hz"]:
        yield "Sample rate", f"{facts['sample_rate_hz']:,.10g} Hz"


def _recording_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    yield "Specimen", facts["specimen"]
    yield "Channels", listing(map(str, facts["channel_numbers"]))
    length = f"{facts['samples']:,} per channel, {facts['duration_s']:g} s of signal"
    gaps = f", {facts['gaps']:,} gaps" if facts["gaps"] else ""
    yield "Samples", f"{length}, {facts['sample_type']}{gaps}"
    yield "Scale", listing(f"{volts:.6g}" for volts in facts["volts_per_count"]) + " V per count"
    yield from ((f"Label {name}", value) for name, value in facts["labels"].items())


def _show_hits(facts: Facts) -> None:
    show_facts([*_source_lines(facts), *_hit_lines(facts)])
    for name in ("stages", "alarms"):
        if rows := facts[name][:_ROWS_SHOWN]:
            more = f" (the first {len(rows)})" * (len(facts[name]) > len(rows))
            show_table({k: [row[k] for row in rows] for k in rows[0]}, f"\n{name.title()}{more}")


def _hit_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    def counted(counts: dict[str, int]) -> str:
        return listing(f"{name} ({count:,})" for name, count in counts.items()) or "no values"

    with_waveform = f", {facts['waveforms']:,} with a waveform" * (facts["kind"] == "hits")
    yield "Hits", f"{facts['hits']:,}{with_waveform}"
    if facts["first_s"] <= facts["last_s"]:
        yield "Time", f"{facts['first_s']:g} to {facts['last_s']:g} s"
    yield "Specimens", counted(facts["specimens"])
    yield "Channels", counted(facts["hits_by_channel"])
    yield from ((f"Label {name}", counted(counts)) for name, counts in facts["labels"].items())
    if facts["filtering"]:
        yield "Kept by", "; ".join(facts["filtering"])
    if facts["features"]:
        yield "Features", f"{listing(facts['features'], most=6)} ({facts['convention']} convention)"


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
    repeats = Counter(each["command"] for each in history)
    for command, entry in {each["command"]: each for each in history}.items():
        times = f"  (the last of {repeats[command]})" * (repeats[command] > 1)
        words = [entry["time"], command, listing(entry["parents"], most=3), *_flags(entry)]
        say(f"  {' '.join(words)}{times}")


def _flags(entry: Facts) -> Iterator[str]:
    """The step's settings as they would be typed."""
    defaults = settings_class(entry["command"])() if entry["command"] in CHAIN else Settings()
    default = defaults.as_dict()
    repeating = {each.name for each in fields(defaults) if each.metadata["repeats"]}
    for name, value in entry["settings"].items():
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
