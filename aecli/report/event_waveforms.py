"""One event's waveforms, with the onsets that were picked and those that its place predicts."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.lines import Line2D

from aecli.analysis.waveforms import thinned
from aecli.collection.hits import Collection
from aecli.columns import TRIGGER_OFFSET
from aecli.errors import AecliError
from aecli.records.location import LOCATED, PLACE, STATUSES
from aecli.records.signals import trigger_time_s
from aecli.records.tables import Table, row_count, stacked, take
from aecli.report.axes import add_legend, name_rows
from aecli.report.narrowing import first_specimen, numbers_at
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.style import BLUE, INK, RED, new_figure, styled
from aecli.settings.plot import PlotSettings
from aecli.store.events import EventsFile

_RUNS = 2000
_FEWEST_SAMPLES = 100  # shown before the first onset


def _chosen_row(events: Collection, settings: PlotSettings) -> int:
    specimen, rows = first_specimen(events, settings)
    table = numbers_at(events, ["event", "amplitude_db", "x_m", "sensors"], rows)
    if settings.event is None:
        keys = ("sensors", "amplitude_db")
        ranks = [np.nan_to_num(table[key], nan=-np.inf) for key in keys if key in table]
        located = np.isfinite(table.get("x_m", np.full(len(rows), np.nan)))
        return int(rows[np.lexsort([*ranks, located])[-1]])
    if not (matching := table["event"] == settings.event).any():
        remedy = f"Give --event from {table['event'].min():.0f} to {table['event'].max():.0f}"
        raise AecliError(f"has no event {settings.event} in specimen {specimen}", remedy)
    return int(rows[matching][0])


def _traces(hits_path: Path, picks: Table) -> dict[int, Table]:
    """By the row of its pick, each waveform against the test's clock."""
    hits = Collection(hits_path, "hits")
    table, traces = hits.table(["hit_id", "time_s", TRIGGER_OFFSET]), {}
    triggers_s = trigger_time_s(table)
    for pick, hit_id in enumerate(picks["hit_id"]):
        if not len(row := np.flatnonzero(table["hit_id"] == hit_id)):
            raise AecliError(
                "lacks the hits of this event", "Give the file that was located", hits_path
            )
        if hits.has_waveform[row[0]]:
            (stored,) = hits.waveforms(row)
            samples = np.arange(stored.lengths[0]) - stored.pretrigger[0]
            time_s = triggers_s[row[0]] + samples / stored.sample_rate_hz[0]
            traces[pick] = {"time_s": time_s, "signal_v": stored.volts(0)}
    if not traces:
        raise NothingToDraw("holds no waveforms of this event", "Choose another --kind", hits_path)
    return traces


@styled()
def draw_event(path: Path, settings: PlotSettings) -> Picture:
    """The nearest sensor is on top. Each trace is scaled to its own peak in the time shown."""
    if settings.hits is None:
        raise NothingToDraw(
            "holds no waveforms itself", "Give the hits that were located with --hits"
        )
    row = _chosen_row(Collection(path, "events"), settings)
    with EventsFile(path) as file:
        picks = file.picks(row)
        event = {name: column[0] for name, column in file.table(rows=slice(row, row + 1)).items()}
    expected_s = np.where(
        np.isnan(picks["predicted_time_s"]), picks["onset_time_s"], picks["predicted_time_s"]
    )
    picks = take(picks, np.argsort(expected_s))
    traces = _traces(settings.hits, picks)
    any_trace_s = next(iter(traces.values()))["time_s"]
    onsets_s = np.append(picks["onset_time_s"], picks["predicted_time_s"])
    onsets_s = onsets_s[np.isfinite(onsets_s)] if np.isfinite(onsets_s).any() else any_trace_s
    first_s = onsets_s.min()
    lead_s = max(0.3 * np.ptp(onsets_s), _FEWEST_SAMPLES * (any_trace_s[1] - any_trace_s[0]))
    start_s, end_s = first_s - lead_s, onsets_s.max() + 1.5 * lead_s

    figure = new_figure(1.2 + min(0.36 * row_count(picks), 7.5))
    axes, lines = figure.subplots(), {}
    for pick, trace in traces.items():
        trace = take(trace, (trace["time_s"] >= start_s) & (trace["time_s"] <= end_s))
        if row_count(trace) > 1:
            line = thinned(trace["signal_v"], 1 / np.diff(trace["time_s"]).mean(), _RUNS)
            time_s, volts = trace["time_s"][0] + line["record_time_s"], line["signal_v"]
            centred = volts - np.median(volts)
            heights = pick - 0.55 * centred / (np.abs(centred).max() or 1)  # the axis points down
            axes.plot(1e6 * (time_s - first_s), heights, color=INK, linewidth=0.5)
            lines[str(picks["channel"][pick])] = {"time_s": time_s, "signal_v": volts}
    entries: dict[str, Artist] = {}
    places, picked = np.arange(row_count(picks)), picks["onset_time_s"]
    for name, time_s, colour, dashes, reach in (
        ("picked", np.where(picks["used"], picked, np.nan), RED, "-", (-0.45, 0)),
        ("picked, but not used", np.where(picks["used"], np.nan, picked), RED, ":", (-0.45, 0)),
        ("predicted", picks["predicted_time_s"], BLUE, "-", (0, 0.45)),
    ):
        if np.isfinite(time_s).any():
            ends = places + np.array(reach)[:, None]
            axes.vlines(1e6 * (time_s - first_s), *ends, color=colour, ls=dashes, zorder=3)
            entries[name] = Line2D([], [], color=colour, ls=dashes)
    name_rows(axes, [str(channel) for channel in picks["channel"]], margin=0.15)
    axes.set(xlim=1e6 * (np.array([start_s, end_s]) - first_s), ylabel="Channel")
    axes.set_xlabel("Time from the first onset (µs)")
    add_legend(figure, entries)
    onsets = {name: picks[name] for name in ("channel", "onset_time_s", "predicted_time_s", "used")}
    numbers = stacked("series", {"onset": onsets, "waveform": stacked("channel", lines)})
    return Picture(figure, numbers, _described(event))


def _described(event: dict[str, Any]) -> str:
    whose = f"Specimen {event['specimen']}, event {float(event['event']):.0f}"
    if (status := str(event["status"])) != LOCATED:
        return f"{whose}, not located: {STATUSES.get(status, status)}"
    x, y, z, error = (1e3 * float(event[name]) for name in (*PLACE, "error_m"))
    return whose + f", at ({x:.1f}, {y:.1f}, {z:.1f}) ± {error:.1f} mm".replace("-", "−")
