from collections.abc import Iterator

from aecli.cli.terminal import show_facts
from aecli.errors import listing
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_facts([*source_lines(facts), *_lines(facts)])


def source_lines(facts: Facts) -> Iterator[tuple[str, object]]:
    gain = "" if facts["gain_db"] is None else f", {facts['gain_db']:g} dB of gain removed"
    yield "Source", facts["source_format"] + gain
    if facts["sample_rate_hz"]:
        yield "Sample rate", f"{facts['sample_rate_hz']:,.10g} Hz"


def _lines(facts: Facts) -> Iterator[tuple[str, object]]:
    yield "Specimen", facts["specimen"]
    yield "Channels", listing(map(str, facts["channel_numbers"]))
    length = f"{facts['samples']:,} a channel, {facts['duration_s']:g} s"
    yield "Samples", f"{length}, {facts['sample_type']}"
    yield "Scale", listing(f"{volts:.6g}" for volts in facts["volts_per_count"]) + " V a count"
    yield from ((f"Label {name}", value) for name, value in facts["labels"].items())
