"""What `acquire`, `detect-hits`, `label`, `filter` and `extract` print."""

from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from aecli.cli.commands import step
from aecli.cli.commands.summary import in_lab_units
from aecli.cli.terminal import say, show_facts, show_table
from aecli.errors import listing
from aecli.records.tables import row_count
from aecli.settings.base import Settings
from aecli.units import split_unit

if TYPE_CHECKING:
    from aecli.settings.acquire import AcquireSettings
    from aecli.sources.checking import Acquired
    from aecli.steps.detect_hits import Detected
    from aecli.steps.extract import Extracted
    from aecli.steps.filter import Filtered
    from aecli.steps.labelling.label import Labelled


def list_ports() -> None:
    from aecli.cli.live import print_ports

    print_ports()


def run_acquire(inputs: list[str], output: Path, settings: "AcquireSettings") -> None:
    from aecli.sources.devices.ports import is_port

    if len(inputs) == 1 and is_port(inputs[0], settings):
        from aecli.cli.live import record_live

        record_live(inputs[0], output, settings)
        return
    acquired = step("acquire")(inputs, output, settings)
    show_facts([*_facts(acquired), ("Written", f"{output} ({acquired.kind})")])


def _facts(acquired: "Acquired") -> Iterator[tuple[str, object]]:
    meta = acquired.meta
    simulated = ", simulated" if meta.simulated else ""
    yield "Read", f"{listing(acquired.files, most=4)} ({meta.source_format}{simulated})"
    yield "Specimen", listing(acquired.specimens)
    yield "Channels", listing(f"{channel:g}" for channel in sorted(acquired.channels))
    if acquired.sample_rates_hz:
        yield "Sample rate", _values(acquired.sample_rates_hz, ",.10g") + " Hz"
        yield "Scale", _values(acquired.volts_per_count, ".6g") + " V at the sensor per stored unit"
    if meta.gain_db is not None:
        yield "Gain", f"{meta.gain_db:g} dB, removed"
    if meta.hdt_s is not None:
        yield "Hit definition", f"{meta.hdt_s * 1e6:g} µs"
    if acquired.kind == "recording":
        seconds = acquired.samples / min(acquired.sample_rates_hz)
        length = f"{acquired.samples:,} per channel, {seconds:g} s of signal"
        yield "Samples", f"{length}, {acquired.gaps:,} gaps"
    else:
        counts = f"{acquired.waveforms:,} with a waveform, {acquired.clipped:,} clipped"
        yield "Hits", f"{acquired.hits:,} ({counts})"
        units = {name: split_unit(name)[1] for name in acquired.columns}
        named = (f"{name} [{unit}]" if unit else name for name, unit in units.items())
        yield "Columns", listing(named, most=60)
    if parametric := acquired.side_tables.get("parametric"):
        inputs = listing(name for name in parametric if name != "time_s")
        yield "Load inputs", f"{inputs} ({len(parametric['time_s']):,} readings)"


def _values(numbers: Collection[float], form: str) -> str:
    return listing((format(number, form) for number in sorted(numbers)), most=4)


def show_detected(result: "Detected", output: Path, settings: Settings) -> None:
    from aecli.detection.calibration import level

    facts = [f"method {result.method}" if result.method else "unchanged"]
    if result.threshold_db is not None:
        facts.append(f"threshold {result.threshold_db:.4g} dB")
    if result.noise_v is not None:
        facts.append(f"noise {level(result.noise_v)} RMS")
    say(f"{output}: {result.hits:,} hits, {', '.join(facts)}")


def show_labelled(result: "Labelled", output: Path, settings: Settings) -> None:
    rows = "Events" if result.kind == "events" else "Hits"
    facts = [(rows, f"{result.hits:,}"), ("Labels", listing(result.labels) or "none")]
    if result.stages:
        shares = result.stages["start_load_share"].round(2) + 0.0  # not -0
        table = result.stages | {"start_load_share": shares}
        table[rows.lower()] = table.pop("hits")
        show_table(table)
        say()
        facts.append(("Without a stage", f"{result.without_stage:,}"))
    if result.curves:
        show_table(in_lab_units(result.curves))
        say()
    for row in range(row_count(result.loadings)):
        each = {name: column[row] for name, column in result.loadings.items()}
        facts.append(("Test", f"{each['specimen']}: {each['description']}"))
        if each["clock_source"]:
            found = f"{each['clock_offset_s']:+.3f} s ({each['clock_source']})"
            facts.append(("Clock offset", f"{each['specimen']}: {found}"))
    show_facts([*facts, ("Written", str(output))])


def show_filtered(result: "Filtered", output: Path, settings: Settings) -> None:
    for condition, removed in result.removed.items():
        earlier = result.failing[condition] - removed
        others = f" ({earlier:,} more fail it, but were already removed)" if earlier else ""
        say(f"{condition}: removed {removed:,}{others}")
    for recode, count in result.recoded.items():
        say(f"{recode}: recoded {count:,}")
    what = "events" if result.kind == "events" else "hits"
    say(f"{output}: kept {result.kept:,} of {result.hits:,} {what}")


def show_extracted(result: "Extracted", output: Path, settings: Settings) -> None:
    say(
        f"{output}: {len(result.features)} features of {result.hits:,} hits, "
        f"{result.from_waveforms:,} wholly from their waveforms ({result.convention} convention)"
    )
