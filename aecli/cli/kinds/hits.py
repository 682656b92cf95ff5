from collections.abc import Iterator

from aecli.cli.kinds.recording import source_lines
from aecli.cli.terminal import show_facts, show_table
from aecli.errors import listing
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts

_STAGES_SHOWN = 20


def show(stored: StoredFile, facts: Facts) -> None:
    show_facts([*source_lines(facts), *_lines(facts)])
    if stages := facts["stages"][:_STAGES_SHOWN]:
        show_table({key: [stage[key] for stage in stages] for key in stages[0]}, "\nStages")


def _lines(facts: Facts) -> Iterator[tuple[str, object]]:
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
