"""The catalogue over the test: b-values, dimension and fault, and the timing of the events."""

from collections.abc import Sequence

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from aecli.analysis import catalogue, catalogue_windows, timing
from aecli.analysis.timing import Failure
from aecli.collection.hits import Collection, geometry_of
from aecli.records.summary import ERRORS
from aecli.records.tables import Array, Table, numbers, row_count, stacked, table_of_rows, take
from aecli.report.axes import add_legend, label_logarithmic
from aecli.report.layout import COLUMN_WIDTH_IN, PAGE_WIDTH_IN, new_figure
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import Abscissa, Specimen, read_one_specimen, shared_load
from aecli.report.style import BLUE, GREY, INK, RED, styled
from aecli.report.subset import subject
from aecli.settings.plot import PlotSettings
from aecli.settings.results import PLACES

COLUMNS = (*catalogue.COLUMNS, *catalogue.PLACES)

# A panel for each: its label, and the values that its axis always holds.
_OF_CLOUDS = {
    "correlation_dimension": ("Correlation\ndimension", (1, 3)),
    "fault_thickness_m": ("Fault's\nthickness\n(mm)", (0, 0)),
    "fault_dip_deg": ("Fault's\ndip (°)", (0, 90)),
    "fault_strike_deg": ("Fault's\nstrike (°)", (0, 360)),
}
_ROW_IN = 0.86


@styled()
def draw_catalogue(hits: Collection, settings: PlotSettings) -> Picture:
    """A column for the whole test and, since most events come then, one for its failure."""
    placed = catalogue.has_places(hits.columns)
    specimen = read_one_specimen(hits, settings, COLUMNS if placed else catalogue.COLUMNS)
    events, geometry = specimen.events, geometry_of(hits, specimen.name)
    sizes = catalogue_windows.b_values(events, settings.completeness_db, settings.window_hits)
    clouds = catalogue_windows.clouds(
        events["time_s"],
        catalogue.places_of(specimen.hits, hits.kind == "events")[events["row"]],
        catalogue.scatter_of(specimen.hits)[events["row"]],
        geometry.shape if geometry else None,
        settings.dimension_range_mm,
        settings.window_hits,
    )
    if not (sizes or clouds):
        fewest = settings.window_hits or catalogue_windows.FEWEST_EVENTS
        finding = f"has fewer than {fewest:,} events with an amplitude or a place"
        raise NothingToDraw(finding, "Give a smaller --window-hits, or choose another --kind")
    settings.check({PLACES: bool(clouds)})
    abscissa, load = Abscissa([specimen], settings), shared_load([specimen])
    curve, failure = abscissa.curve(specimen), failure_of(specimen, settings)
    close_up_s = _close_up_s(events["time_s"], failure)

    rows = [load] if load and curve else []
    rows += ["amplitude_db", "b_value"] * bool(sizes) + [n for n in _OF_CLOUDS if n in clouds]
    if not set(rows) - {load}:
        raise NothingToDraw("has no amplitudes, fault or dimension", "Choose another --kind")
    figure = new_figure(_ROW_IN * len(rows) + 1.5)
    spans_s = [_active_s(events["time_s"]), *filter(None, [close_up_s])]
    widths = (1.6, 1)[: len(spans_s)]
    grid = figure.subplots(
        len(rows),
        len(widths),
        sharex="col",
        sharey="row",
        squeeze=False,
        width_ratios=widths,
        height_ratios=[1.5 if name == "b_value" else 1 for name in rows],
    )
    entries: dict[str, Artist] = {}
    for column, span_s in zip(grid.T, spans_s, strict=True):
        for axes, name in zip(column, rows, strict=True):
            if name == load:
                axes.plot(curve["time_s"], in_axis_units(name, curve[name]), color=INK)
                _label(axes, axis_label(name).replace(" (", "\n("), (0, 0))
            elif name == "amplitude_db":
                entries |= _draw_amplitudes(axes, specimen, sizes, span_s)
            elif name == "b_value":
                entries |= _draw_b_values(axes, sizes)
            else:
                entries |= _draw_cloud(axes, clouds, name)
            if failure and close_up_s:
                entries[failure.name] = axes.axvline(failure.time_s, c=INK, ls=":", lw=0.6)
            axes.label_outer()
        column[0].set_xlim(span_s)
        column[-1].set_xlabel(abscissa.label)
        column[-1].locator_params(axis="x", nbins=4 if span_s is close_up_s else 7)
    for column in grid.T:
        entries |= abscissa.shade(list(column), specimen)
    if failure and close_up_s:
        grid[0, 0].set_title("From the first events on")
        grid[0, 1].set_title(f"Around {failure.name}")
    add_legend(figure, entries)
    figure.align_ylabels()
    series = {"amplitudes": sizes, "places": clouds, "load": curve}
    table = stacked("series", {name: own for name, own in series.items() if own})
    return Picture(figure, table, subject([specimen.name], settings) + _range_words(clouds))


def _active_s(time_s: Array) -> tuple[float, float]:
    """Without the long wait for the first thousandth of the events."""
    first_s, last_s = time_s[len(time_s) // 1000], time_s[-1]
    margin_s = 0.015 * (last_s - first_s) or 1
    return first_s - margin_s, last_s + margin_s


def _close_up_s(time_s: Array, failure: Failure | None) -> tuple[float, float] | None:
    """From the last quarter of the events before the failure, but at most 5 % of the test."""
    if not failure or not time_s[0] < failure.time_s <= time_s[-1] + 0.01 * np.ptp(time_s):
        return None
    first_s = np.quantile(time_s[time_s < failure.time_s], 0.75)
    lead_s = max(min(failure.time_s - first_s, 0.05 * np.ptp(time_s)), 4 * failure.step_s)
    return failure.time_s - lead_s, failure.time_s + lead_s / 2


def _label(axes: Axes, label: str, held: Sequence[float]) -> None:
    axes.set_ylabel(label)
    axes.update_datalim([(0, value) for value in held], updatex=False)
    axes.autoscale_view()


def _draw_amplitudes(
    axes: Axes, specimen: Specimen, sizes: Table, span_s: tuple[float, float]
) -> dict[str, Artist]:
    """Where the faint amplitude climbs towards Mc, events that b counts on are being missed."""
    time_s, amplitude_db = specimen.events["time_s"], specimen.events["amplitude_db"]
    first, stop = np.searchsorted(time_s, span_s)
    rows = np.append(first + drawn_rows(stop - first), np.argsort(-amplitude_db)[:200])
    size = float(np.clip(3000 / len(rows), 0.4, 4))
    axes.scatter(time_s[rows], amplitude_db[rows], size, "#a0a0a0", lw=0, rasterized=True)
    axes.set_ylabel("Amplitude\n(dB)")
    faint = f"the faintest {catalogue_windows.FAINT_PERCENT} % lie below"
    lines = {faint: ("faint_amplitude_db", INK, "-"), "Mc": ("completeness_db", RED, "--")}
    return {
        name: axes.step(sizes["time_s"], sizes[column], ls, where="post", c=colour, lw=0.8)[0]
        for name, (column, colour, ls) in lines.items()
        if column in sizes
    }


def _draw_b_values(axes: Axes, sizes: Table) -> dict[str, Artist]:
    """The axis holds the usual values, and may cut off a few of the highest."""
    entries, highs = dict[str, Artist](), []
    for name, column, colour in (
        ("ordinary b, above Mc", "b_value", RED),
        ("b-positive", "b_positive", BLUE),
    ):
        x, b, error = sizes["time_s"], numbers(sizes, column), numbers(sizes, ERRORS[column])
        (entries[name],) = axes.step(x, b, "." * (len(x) < 5) + "-", where="post", c=colour, lw=0.8)
        axes.fill_between(x, b - error, b + error, step="post", color=colour, alpha=0.2, lw=0)
        highs.append(np.percentile(np.nan_to_num(b), 95))
    axes.set(ylabel="b-value", ylim=(0, np.nanmax([2.2, *(1.25 * usual for usual in highs)])))
    return entries


def _draw_cloud(axes: Axes, clouds: Table, name: str) -> dict[str, Artist]:
    """A point at the end of each window. One that has no fault gets a tick on the axis."""
    time_s = clouds["time_s"]
    values, errors = (in_axis_units(name, clouds[each]) for each in (name, ERRORS[name]))
    axes.vlines(time_s, np.maximum(values - errors, 0), values + errors, color=INK, lw=0.5)
    axes.plot(time_s, values, "o", color=INK, ms=2.2, mew=0)
    _label(axes, *_OF_CLOUDS[name])
    if name.endswith("_deg"):
        axes.set_yticks(np.linspace(*_OF_CLOUDS[name][1], 3))
    if name != "fault_thickness_m" or not (none := np.isnan(values)).any():
        return {}
    axes.plot(time_s[none], np.zeros(none.sum()), "x", color=GREY, ms=2.5, mew=0.6)
    return {"no fault": Line2D([], [], marker="x", ls="", color=GREY, ms=3, mew=0.6)}


def _range_words(clouds: Table) -> str:
    if "dimension_from_m" not in clouds:
        return ""
    low, high = (
        "–".join(dict.fromkeys(f"{1e3 * end(clouds[name]):.3g}" for end in (np.nanmin, np.nanmax)))
        for name in ("dimension_from_m", "dimension_to_m")
    )
    return f", with the dimension taken from {low} to {high} mm"


def failure_of(specimen: Specimen, settings: PlotSettings) -> timing.Failure | None:
    if settings.failure_s is not None:
        return timing.Failure(settings.failure_s, "the failure")
    return timing.find_failure(specimen.events["time_s"], specimen.loading)


@styled()
def draw_timing(hits: Collection, settings: PlotSettings) -> Picture:
    """A side of the failure that has too few events gets no panel."""
    specimen = read_one_specimen(hits, settings, ())
    time_s = specimen.events["time_s"]
    if len(time_s) < timing.FEWEST_EVENTS or not (between := timing.intervals(time_s)):
        finding = f"has fewer than {timing.FEWEST_EVENTS} events at irregular times"
        raise NothingToDraw(finding, "Choose another --kind")
    sides, words = {}, [subject([specimen.name], settings)]
    if failure := failure_of(specimen, settings):
        lags_s = {"before": failure.time_s - time_s, "after": time_s - failure.time_s}
        sides = {
            side: binned
            for side, lag_s in lags_s.items()
            if row_count(binned := timing.rates(lag_s, failure.step_s)) > 1
        }
        words.append(f"with {failure.name} at {failure.time_s:,.2f} s")

    figure = new_figure(2.85, PAGE_WIDTH_IN if sides else COLUMN_WIDTH_IN)
    *of_rates, of_intervals = all_axes = figure.subplots(1, len(sides) + 1, squeeze=False)[0]
    entries, numbers = dict[str, Artist](), dict(sides)
    for axes, (side, binned) in zip(of_rates, sides.items(), strict=True):
        axes.sharey(of_rates[0])
        _draw_bins(axes, binned, "event_rate_hz")
        axes.set(xlabel=f"Time {side} {failure and failure.name} (s)", ylabel="Event rate (1/s)")
        axes.set_title("No power law")
        if law := timing.power_law(binned):
            ends_s = np.array([law.start_s, law.end_s])
            rate_hz = law.rate_at_1_s_hz * ends_s**-law.exponent
            (entries["rate ∝ 1 / tᵖ, where that holds"],) = axes.plot(ends_s, rate_hz, color=RED)
            span = " to ".join(f"{float(f'{end_s:.2g}'):,g}" for end_s in ends_s)
            title = f"p = {law.exponent:.2f} ± {max(law.exponent_error, 0.01):.2f}\nfrom {span} s"
            axes.set_title(title.replace("-", "−"))
            numbers[f"law_{side}"] = table_of_rows([vars(law)])
        axes.xaxis.set_inverted(side == "before")
    _draw_bins(of_intervals, between, "density_per_s")
    of_intervals.set_ylim(of_intervals.get_ylim())
    (entries["independent events at the same changing rate"],) = of_intervals.plot(
        between["middle_s"], between["independent_density_per_s"], "--", color=BLUE
    )
    of_intervals.set(xlabel="Time between events (s)", ylabel="Probability density (1/s)")
    of_intervals.set_title(f"{len(time_s):,} events")
    for axes in all_axes:
        label_logarithmic(axes.xaxis)
        label_logarithmic(axes.yaxis)
    add_legend(figure, entries)
    return Picture(figure, stacked("series", numbers | {"intervals": between}), ", ".join(words))


def _draw_bins(axes: Axes, binned: Table, column: str) -> None:
    """Each bin with the error of its count."""
    binned = take(binned, binned["events"] > 0)
    values, factor = binned[column], np.exp(1 / np.sqrt(binned["events"]))
    axes.loglog(binned["middle_s"], values, "o", color=INK, ms=2.5, mew=0)
    axes.vlines(binned["middle_s"], values / factor, values * factor, color=INK, lw=0.6)
