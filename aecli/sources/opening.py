"""Opens files as one source, with its specimens and labels. `acquire` and `monitor` start here."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from aecli.errors import AecliError, listing
from aecli.records.runs import FILE
from aecli.records.signals import Findings, Hits, HitSource, SignalSource, Source
from aecli.records.tables import as_text
from aecli.settings.acquire import AcquireSettings
from aecli.settings.needs import JOINABLE, PRETRIGGER, RUNS
from aecli.sources.joining import joined
from aecli.sources.registry import READERS, Input
from aecli.sources.runs import on_one_clock

log = logging.getLogger(__name__)
TEST_PULSE = "test_pulse"  # a column with which readers mark the hits of a sensor test


def open_inputs(inputs: Sequence[Input], settings: AcquireSettings) -> Source:
    """The inputs joined, without their test pulses, and with their specimens and labels."""
    first = inputs[0].files[0]
    several = len(inputs) > 1 or (
        inputs[0].reader.joins and (first.is_dir() or len(inputs[0].files) > 1)
    )
    named_by_folder = several and first.is_file() and settings.join == "events"
    one_test = _name_of(first.parent if named_by_folder else first)

    def opened(each: Input) -> Source:
        source = each.open(settings)
        settings.check({PRETRIGGER: isinstance(source, HitSource)})
        if isinstance(source, HitSource) and not settings.test_pulses:
            source = replace(source, batches=_without_pulses(source, each, settings))
        return named(source, one_test if settings.join else _name_of(each.files[0]), settings)

    source = opened(inputs[0])
    if len(inputs) > 1 or (isinstance(source, SignalSource) and settings.join == "events"):
        source = joined(chain([source], map(opened, inputs[1:])), settings)
    if isinstance(source, SignalSource):
        # Only a Vallen recording marks its runs.
        settings.check({RUNS: not several and inputs[0].reader is READERS["vallen"]})
        return source
    settings.check({JOINABLE: not (several and settings.join == "channels")})
    if settings.join == "events":  # `joined` has turned the recordings into hits, which need names
        source = named(source, one_test, settings)
    assert isinstance(source, HitSource)
    return on_one_clock(source, settings)


def _name_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def named(source: Source, default: str, settings: AcquireSettings) -> Source:
    """Give `source` its labels and its specimen, which is `default` if nothing else names it."""
    if isinstance(source, SignalSource):
        specimen = settings.specimen or source.signal.specimen or default
        labels = source.signal.labels | settings.label
        return replace(source, signal=replace(source.signal, specimen=specimen, labels=labels))
    stages = [
        replace(each, specimen=settings.specimen or each.specimen) for each in source.meta.stages
    ]

    def findings() -> Findings:
        found = source.findings()
        return replace(found, labels=[*found.labels, *settings.label])

    batches = _named_hits(source, default, settings)
    return HitSource(replace(source.meta, stages=stages), batches, source.side_tables, findings)


def _named_hits(source: HitSource, default: str, settings: AcquireSettings) -> Iterator[Hits]:
    specimens: set[str] = set()
    for hits in source.batches:
        if settings.specimen and "specimen" in hits.table:
            specimens.update(filter(None, np.unique(as_text(hits.table["specimen"])).tolist()))
        yield named_hits(hits, default, settings)
    if len(specimens) > 1:
        log.warning(f"--specimen makes one specimen of {listing(sorted(specimens))}.")


def named_hits(hits: Hits, default: str, settings: AcquireSettings) -> Hits:
    """One batch with its specimen and labels."""
    table = dict(hits.table)
    if settings.specimen or "specimen" not in table or (settings.join and FILE in table):
        table["specimen"] = np.full(len(hits), settings.specimen or default)
    else:
        own = as_text(table["specimen"])
        table["specimen"] = np.where(own == "", default, own)
    for name, value in settings.label.items():
        if name in table and (others := set(np.unique(as_text(table[name]))) - {value, ""}):
            finding = f"--label {name}={value} contradicts its column ({listing(others, 3)})"
            raise AecliError(finding, "Leave the label out, or give it another name")
        table[name] = np.full(len(hits), value)
    return Hits(table, hits.waveforms)


def emissions(hits: Hits) -> Hits:
    """The hits that did not come from the instrument's own test of its sensors."""
    table = dict(hits.table)
    rows = np.flatnonzero(table.pop(TEST_PULSE, np.zeros(len(hits))) != 1)
    others = Hits(table, hits.waveforms)
    return others if len(rows) == len(hits) else others.take(rows)


def _without_pulses(source: HitSource, origin: Input, settings: AcquireSettings) -> Iterator[Hits]:
    """A source that holds nothing but test pulses is a sensor test, and is read again with them."""
    pulses = others = 0
    for hits in source.batches:
        kept = emissions(hits)
        pulses, others = pulses + len(hits) - len(kept), others + len(kept)
        if len(kept) or not len(hits):
            yield kept
    if pulses and others:
        log.info(f"{pulses:,} hits are test pulses, and are left out. --test-pulses keeps them.")
    elif pulses and isinstance(again := origin.open(settings), HitSource):
        log.warning(f"All {pulses:,} hits are pulses of a sensor test, not acoustic emission.")
        yield from again.batches
