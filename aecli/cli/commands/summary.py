"""What `summarize`, `plot`, `view` and `export` print."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from aecli.cli.terminal import say, show_facts, show_table
from aecli.records.summary import ERRORS, LEFT_OUT, MINOR, Summary
from aecli.records.tables import Table, is_text, row_count
from aecli.settings.base import Settings

if TYPE_CHECKING:
    from aecli.settings.results import SummarizeSettings
    from aecli.steps.view import Viewed

# The few columns that fit a terminal. From each tuple, the first one with values is shown.
_OF_SPECIMEN = (
    ("events", "hits"),
    ("total_energy_aj",),
    ("b_value",),
    ("b_error",),
    ("b_positive",),
    ("peak_differential_stress_pa", "peak_stress_pa", "peak_load_n", "peak_load_v"),
)
_OF_STAGE = (
    ("start_load_share",),
    ("events", "hits"),
    ("event_rate_hz", "hit_rate_hz"),
    ("b_value",),
    ("b_positive",),
)
_OF_LOCATIONS = ("fault_strike_deg", "fault_dip_deg", "fault_thickness_m", "correlation_dimension")
_EXPORTED = ("stages", "groups", "comparisons", "checks", "channels")
_MOST_WITH_STAGES = 3  # specimens


def show_summarized(summary: Summary, output: Path, settings: "SummarizeSettings") -> None:
    show_summary(summary)
    written = (str(path) for path in (output, settings.report, settings.figures) if path)
    show_facts([("Written", ", ".join(written))])


def show_summary(summary: Summary) -> None:
    by = [summary.by] * (summary.by in summary.labels)
    _show(summary.specimens, ["specimen", *by], _OF_SPECIMEN)
    if summary.stages and row_count(summary.specimens) <= _MOST_WITH_STAGES:
        _show(summary.stages, ["specimen", "stage"], _OF_STAGE)
    if set(_OF_LOCATIONS).issubset(summary.specimens):  # schema 2 has events without these
        _show_locations(summary.specimens)
    if summary.by:
        _show_comparisons(summary)
    for specimen, check, finding in zip(*summary.checks.values(), strict=True):
        if check != MINOR:  # minor findings are listed in a note
            say(f"{'Left out' if check == LEFT_OUT else 'Look at'} {specimen}: {finding}")
    for note in summary.notes:
        say(note)
    others = [name for name, table in vars(summary).items() if name in _EXPORTED and table]
    more = f", and with --table one of: {', '.join(others)}" if others else ""
    say(f"aecli export writes every column of the specimens{more}.")


def in_lab_units(table: Table) -> Table:
    """The table with its peak stresses in MPa and its peak load in kN."""
    scaled = {"peak_stress_pa": ("peak_stress_mpa", 1e6), "peak_load_n": ("peak_load_kn", 1e3)}
    scaled["peak_differential_stress_pa"] = ("peak_differential_mpa", 1e6)
    return {
        scaled[name][0] if name in scaled else name: (
            values / scaled[name][1] if name in scaled else values
        )
        for name, values in table.items()
    }


def _show(table: Table, texts: Sequence[str], choices: Sequence[Sequence[str]]) -> None:
    filled = [name for name in table if is_text(table[name]) or np.isfinite(table[name]).any()]
    chosen = (next((name for name in names if name in filled), None) for names in choices)
    show_table(in_lab_units({name: table[name] for name in (*texts, *chosen) if name}))
    say()


def _with_error(value: float, error: float) -> str:
    """The value and its error, both rounded to the error's second significant digit."""
    if not error > 0:
        return "–" if np.isnan(value) else f"{value:.4g}"
    if not 1e-3 <= error < 1e6:
        return f"{value:.3g} ± {error:.2g}"
    decimals = max(1 - int(np.floor(np.log10(error))), 0)
    return f"{value:.{decimals}f} ± {error:.{decimals}f}"


def _show_locations(specimens: Table) -> None:
    table = {"specimen": specimens["specimen"]}
    for name in _OF_LOCATIONS:
        factor, header = (1e3, f"{name}m") if name.endswith("_m") else (1, name)
        values, errors = factor * specimens[name], factor * specimens[ERRORS[name]]
        table[header] = np.array([*map(_with_error, values, errors)])
    show_table(table)
    say()


def _show_comparisons(summary: Summary) -> None:
    groups, tests = summary.groups, summary.comparisons
    names = list(dict.fromkeys(groups["group"].tolist()))
    keys = zip(groups["quantity"].tolist(), groups["group"].tolist(), strict=True)
    texts = map(_with_error, groups["mean"], groups["standard_deviation"])
    means = dict(zip(keys, texts, strict=True))
    table = {"quantity": tests["quantity"]}
    for name in names:
        column = [means.get((quantity, name), "–") for quantity in tests["quantity"]]
        table[f"mean {name}"] = np.array(column)
    if np.isfinite(tests["p_value"]).any():
        table |= {"effect_size": tests["effect_size"].round(2), "p_corrected": tests["p_corrected"]}
    show_table(table, f"By {summary.by}, with standard deviations:")
    say()


def show_plotted(kind: str, output: Path, settings: Settings) -> None:
    say(f"Wrote {output} ({kind}).")


def show_viewed(page: "Viewed", output: Path, settings: Settings) -> None:
    waveforms = f", {page.waveforms:,} waveforms" * bool(page.waveforms)
    rows = f"{page.rows:,} {'event' if page.kind == 'events' else 'hit'}{'s' * (page.rows > 1)}"
    say(f"Wrote {output}: {rows}, {len(page.columns)} columns{waveforms}.")


def show_exported(result: tuple[int, str], output: Path, settings: Settings) -> None:
    count, what = result
    say(f"Wrote {count:,} {what.removesuffix('s') if count == 1 else what} to {output}")
