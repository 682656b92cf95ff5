"""Printing what `info` found."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import msgspec

from aecli.cli.learning import show_evaluations, show_model, show_predictions
from aecli.cli.selection import show_selection
from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.records.learning import Evaluations, Model, Predictions, Selection
from aecli.settings.base import flag
from aecli.settings.commands import CHAIN, settings_class
from aecli.steps.info import Facts
from aecli.store.files import StoredFile

_STAGES_SHOWN = 20


def show_json(facts: Facts) -> None:
    """Strict JSON, in which a missing number is null."""
    print(json.dumps(msgspec.json.decode(msgspec.json.encode(facts)), indent=2))


def show_info(path: Path, facts: Facts) -> None:
    simulated = ", simulated" if facts["simulated"] else ""
    say(f"{path}: {facts['kind']}{simulated} (schema {facts['schema_version']})\n")
    with StoredFile(path) as stored:
        match stored.kind:
            case "recording":
                show_facts([*_source(facts), *_recording(facts)])
            case "hits" | "features":
                show_facts([*_source(facts), *_hits(facts)])
            case "selection":
                show_selection(stored.record(Selection))
            case "model":
                show_model(stored.record(Model))
            case "evaluation":
                show_evaluations(stored.record(Evaluations), stored.simulated)
            case "predictions":
                show_predictions(stored.record(Predictions))
    if stages := facts.get("stages", [])[:_STAGES_SHOWN]:
        show_table({key: [stage[key] for stage in stages] for key in stages[0]}, "\nStages")
    _show_history(facts["history"])
    if "problems" in facts:
        say("\nWhat looks wrong")
        for problem in facts["problems"] or ["Nothing."]:
            say(f"  {problem}")
        if facts.get("share_checked", 1) < 1:
            say(f"  (From {facts['share_checked']:.1%} of the samples, evenly spread.)")


def _source(facts: Facts) -> Iterator[tuple[str, object]]:
    gain = "" if facts["gain_db"] is None else f", {facts['gain_db']:g} dB of gain removed"
    yield "Source", facts["source_format"] + gain
    if facts["sample_rate_hz"]:
        yield "Sample rate", f"{facts['sample_rate_hz']:,.10g} Hz"


def _recording(facts: Facts) -> Iterator[tuple[str, object]]:
    yield "Specimen", facts["specimen"]
    yield "Channels", listing(map(str, facts["channel_numbers"]))
    length = f"{facts['samples']:,} a channel, {facts['duration_s']:g} s"
    yield "Samples", f"{length}, {facts['sample_type']}"
    yield "Scale", listing(f"{volts:.6g}" for volts in facts["volts_per_count"]) + " V a count"
    yield from ((f"Label {name}", value) for name, value in facts["labels"].items())


def _hits(facts: Facts) -> Iterator[tuple[str, object]]:
    def counted(counts: dict[str, int]) -> str:
        return listing(f"{name} ({count:,})" for name, count in counts.items()) or "no values"

    with_waveform = f", {facts['waveforms']:,} with a waveform" * (facts["kind"] == "hits")
    yield "Hits", f"{facts['hits']:,}{with_waveform}"
    if facts["first_s"] <= facts["last_s"]:
        yield "Time", f"{facts['first_s']:g} to {facts['last_s']:g} s"
    yield "Specimens", counted(facts["specimens"])
    yield "Channels", counted(facts["hits_by_channel"])
    yield from ((f"Label {name}", counted(counts)) for name, counts in facts["labels"].items())
    if facts["features"]:
        yield "Features", f"{listing(facts['features'], most=6)} ({facts['convention']} convention)"


def _show_history(history: list[Facts]) -> None:
    """A line per command, with the settings that were not the defaults."""
    say("\nHow it was made")
    repeats = Counter(step["command"] for step in history)
    for command, step in {step["command"]: step for step in history}.items():
        default = settings_class(command)().as_dict() if command in CHAIN else {}
        changed = (
            f"{flag(name)} {','.join(map(str, value)) if isinstance(value, list) else value}"
            for name, value in step["settings"].items()
            if value != default.get(name) and (name in default or value)
        )
        times = f"  (the last of {repeats[command]})" * (repeats[command] > 1)
        words = [step["time"], command, listing(step["parents"], most=3), *changed]
        say(f"  {' '.join(words)}{times}")
