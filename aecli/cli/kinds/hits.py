from collections.abc import Iterator

from aecli.cli.kinds.recording import source_lines
from aecli.cli.terminal import show_facts, show_table
from aecli.errors import listing
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts

_ROWS_SHOWN = 20


def show(stored: StoredFile, facts: Facts) -> None:
    show_facts([*source_lines(facts), *_lines(facts)])
    for name in ("stages", "alarms"):
        if rows := facts[name][:_ROWS_SHOWN]:
            more = f" (the first {len(rows)})" * (len(facts[name]) > len(rows))
            show_table({k: [row[k] for row in rows] for k in rows[0]}, f"\n{name.title()}{more}")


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
