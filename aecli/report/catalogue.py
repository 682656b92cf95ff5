"""The catalogue over the test: b-values, dimension and fault, and the timing of the events."""

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from aecli.analysis import catalogue, catalogue_windows, timing
from aecli.records.summary import ERRORS
from aecli.records.tables import Array, Table, numbers, row_count, stacked, table_of_rows, take
from aecli.report.axes import add_legend, include, label_logarithmic
from aecli.report.layout import COLUMN_WIDTH_IN, PAGE_WIDTH_IN, new_figure, share, shared_grid
from aecli.report.picture import NothingToDraw, Picture, drawn_rows
from aecli.report.quantities import axis_label, in_axis_units
from aecli.report.specimens import Abscissa, Specimen, read_one_specimen, shared_load
from aecli.report.style import BLUE, GREY, INK, RED
from aecli.report.subset import Subset, subject
from aecli.settings.plot import PlotSettings
from aecli.settings.results import PLACES

# The columns that get a panel: each one's label, and the range that its axis always includes.
_OF_CLOUDS = {
    "correlation_dimension": ("Correlation\ndimension", (1, 3)),
    "fault_thickness_m": ("Fault's\nthickness\n(mm)", (0, 0)),
    "fault_dip_deg": ("Fault's\ndip (°)", (0, 90)),
    "fault_strike_deg": ("Fault's\nstrike (°)", (0, 360)),
}
_ROW_IN = 0.86


def _failure(specimen: Specimen, settings: PlotSettings) -> timing.Failure | None:
    if settings.failure_s is not None:
        return timing.Failure(settings.failure_s, "the failure")
    return timing.find_failure(specimen.events["time_s"], specimen.loading)


def draw_catalogue(subset: Subset) -> Picture:
    """A column of panels for the whole test, and one for the failure, when most events come."""
    hits, settings = subset.hits, subset.settings
    coordinates = catalogue.PLACES if catalogue.has_places(hits.columns) else ()
    specimen = read_one_specimen(subset, *catalogue.COLUMNS, *coordinates)
    events, geometry = specimen.events, hits.geometries.get(specimen.name)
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
        finding = f"has fewer than {fewest:,} events with an amplitude or a location"
        raise NothingToDraw(finding, "Give a smaller --window-hits, or choose another --kind")
    settings.check({PLACES: bool(clouds)})
    abscissa, load = Abscissa([specimen], settings), shared_load([specimen])
    curve, failure = abscissa.curve(specimen), _failure(specimen, settings)
    rows = ["amplitude_db", "b_value"] * bool(sizes) + [n for n in _OF_CLOUDS if n in clouds]
    if not rows:
        raise NothingToDraw("has no amplitudes, fault or dimension")
    rows = [load, *rows] if load and curve else rows

    close_up_s = _close_up_s(events["time_s"], failure)
    spans_s = [_active_s(events["time_s"]), *filter(None, [close_up_s])]
    figure = new_figure(_ROW_IN * len(rows) + 1.5)
    heights = [1.5 if name == "b_value" else 1 for name in rows]
    grid = shared_grid(figure, heights, [1.6, 1][: len(spans_s)])
    for column, span_s in zip(grid.T, spans_s, strict=True):
        for axes, name in zip(column, rows, strict=True):
            if name == load:
                abscissa.draw_load(axes, specimen, name, color=INK)
                axes.set_ylabel(axis_label(name).replace(" (", "\n("))
            elif name == "amplitude_db":
                _draw_amplitudes(axes, events, sizes, span_s)
            elif name == "b_value":
                _draw_b_values(axes, sizes)
            else:
                _draw_cloud(axes, clouds, name)
            if failure and close_up_s:
                axes.axvline(failure.time_s, c=INK, ls=":", lw=0.6, label=failure.name)
            axes.label_outer()
        column[-1].set(xlim=span_s, xlabel=abscissa.label)
        column[-1].locator_params(axis="x", nbins=4 if span_s is close_up_s else 7)
    if failure and close_up_s:
        grid[0, 0].set_title("From the first events on")
        grid[0, 1].set_title(f"Around {failure.name}")
    stages: dict[str, Artist] = {}
    for column in grid.T:
        stages |= abscissa.shade(list(column), specimen)
    add_legend(figure, keys=stages)
    figure.align_ylabels()
    series = {"amplitudes": sizes, "places": clouds, "load": curve}
    table = stacked("series", {name: own for name, own in series.items() if own})
    return Picture(figure, table, subject([specimen.name], settings) + _range_words(clouds))


def _active_s(time_s: Array) -> tuple[float, float]:
    """The span of the test, without the long wait for the first thousandth of the events."""
    first_s, last_s = time_s[len(time_s) // 1000], time_s[-1]
    margin_s = 0.015 * (last_s - first_s) or 1
    return first_s - margin_s, last_s + margin_s


def _close_up_s(time_s: Array, failure: timing.Failure | None) -> tuple[float, float] | None:
    """A span around the failure that holds a quarter of the earlier events, or 5 % of the test."""
    if not failure or not time_s[0] < failure.time_s <= time_s[-1] + 0.01 * np.ptp(time_s):
        return None
    first_s = np.quantile(time_s[time_s < failure.time_s], 0.75)
    lead_s = max(min(failure.time_s - first_s, 0.05 * np.ptp(time_s)), 4 * failure.step_s)
    return failure.time_s - lead_s, failure.time_s + lead_s / 2


def _draw_amplitudes(axes: Axes, events: Table, sizes: Table, span_s: tuple[float, float]) -> None:
    """If the weakest amplitudes rise towards Mc, events that b depends on are being missed."""
    time_s, amplitude_db = events["time_s"], events["amplitude_db"]
    first, stop = np.searchsorted(time_s, span_s)
    rows = np.append(first + drawn_rows(stop - first), np.argsort(-amplitude_db)[:200])
    size = float(np.clip(3000 / len(rows), 0.4, 4))
    axes.scatter(time_s[rows], amplitude_db[rows], size, "#a0a0a0", lw=0, rasterized=True)
    axes.set_ylabel("Amplitude\n(dB)")
    faint = f"the faintest {catalogue_windows.FAINT_PERCENT} % lie below"
    lines = {faint: ("faint_amplitude_db", INK, "-"), "Mc": ("completeness_db", RED, "--")}
    for name, (column, colour, ls) in lines.items():
        if column in sizes:
            axes.step(
                sizes["time_s"], sizes[column], ls, where="post", c=colour, lw=0.8, label=name
            )


def _draw_b_values(axes: Axes, sizes: Table) -> None:
    """The axis holds the usual values, and may cut off a few of the highest."""
    x, top = sizes["time_s"], 2.2
    for name, column, colour in (
        ("ordinary b, above Mc", "b_value", RED),
        ("b-positive", "b_positive", BLUE),
    ):
        b, error = numbers(sizes, column), numbers(sizes, ERRORS[column])
        axes.step(x, b, "." * (len(x) < 5) + "-", where="post", c=colour, lw=0.8, label=name)
        axes.fill_between(x, b - error, b + error, step="post", color=colour, alpha=0.2, lw=0)
        top = np.fmax(top, 1.25 * np.percentile(np.nan_to_num(b), 95))
    axes.set(ylabel="b-value", ylim=(0, top))


def _draw_cloud(axes: Axes, clouds: Table, name: str) -> None:
    """A point at the end of each window. A window that has no fault gets a cross on the axis."""
    time_s, (label, ends) = clouds["time_s"], _OF_CLOUDS[name]
    values, errors = (in_axis_units(name, clouds[each]) for each in (name, ERRORS[name]))
    include(axes, *ends)
    axes.vlines(time_s, np.maximum(values - errors, 0), values + errors, color=INK, lw=0.5)
    axes.plot(time_s, values, "o", color=INK, ms=2.2, mew=0)
    axes.set_ylabel(label)
    if name.endswith("_deg"):
        axes.set_yticks(np.linspace(*ends, 3))
    if name == "fault_thickness_m" and len(none_s := time_s[np.isnan(values)]):
        axes.plot(none_s, 0 * none_s, "x", color=GREY, ms=2.5, mew=0.6, label="no fault")


def _range_words(clouds: Table) -> str:
    if "dimension_from_m" not in clouds:
        return ""
    low, high = (
        "–".join(dict.fromkeys(f"{1e3 * end(clouds[name]):.3g}" for end in (np.nanmin, np.nanmax)))
        for name in ("dimension_from_m", "dimension_to_m")
    )
    return f", with the dimension taken from {low} to {high} mm"


def draw_timing(subset: Subset) -> Picture:
    """The event rate before and after the failure, and the times between events.

    A side of the failure that has too few events gets no panel.
    """
    specimen = read_one_specimen(subset)
    time_s = specimen.events["time_s"]
    if len(time_s) < timing.FEWEST_EVENTS or not (between := timing.intervals(time_s)):
        raise NothingToDraw(f"has fewer than {timing.FEWEST_EVENTS} events at irregular times")
    sides, whose = {}, subject([specimen.name], subset.settings)
    if failure := _failure(specimen, subset.settings):
        whose += f", with {failure.name} at {failure.time_s:,.2f} s"
        for side, lag_s in (
            ("before", failure.time_s - time_s),
            ("after", time_s - failure.time_s),
        ):
            if row_count(binned := timing.rates(lag_s, failure.step_s)) > 1:
                sides[side] = binned

    figure, series = new_figure(2.85, PAGE_WIDTH_IN if sides else COLUMN_WIDTH_IN), dict(sides)
    *of_rates, last = figure.subplots(1, len(sides) + 1, squeeze=False)[0]
    share(of_rates, "y")
    for axes, (side, binned) in zip(of_rates, sides.items(), strict=True):
        _draw_bins(axes, binned, "event_rate_hz")
        axes.set(xlabel=f"Time {side} {failure and failure.name} (s)", ylabel="Event rate (1/s)")
        axes.set_title("No power law")
        if law := timing.power_law(binned):
            ends_s = np.array([law.start_s, law.end_s])
            rate_hz = law.rate_at_1_s_hz * ends_s**-law.exponent
            axes.plot(ends_s, rate_hz, color=RED, label="rate ∝ 1 / tᵖ, where that holds")
            span = " to ".join(f"{float(f'{end_s:.2g}'):,g}" for end_s in ends_s)
            title = f"p = {law.exponent:.2f} ± {max(law.exponent_error, 0.01):.2f}\nfrom {span} s"
            axes.set_title(title.replace("-", "−"))
            series[f"law_{side}"] = table_of_rows([vars(law)])
        axes.xaxis.set_inverted(side == "before")
    _draw_bins(last, between, "density_per_s")
    last.set(ylim=last.get_ylim(), title=f"{len(time_s):,} events")
    label = "independent events at the same changing rate"
    last.plot(between["middle_s"], between["independent_density_per_s"], "--", c=BLUE, label=label)
    last.set(xlabel="Time between events (s)", ylabel="Probability density (1/s)")
    for axes in figure.axes:
        label_logarithmic(axes.xaxis)
        label_logarithmic(axes.yaxis)
    add_legend(figure)
    return Picture(figure, stacked("series", series | {"intervals": between}), whose)


def _draw_bins(axes: Axes, binned: Table, column: str) -> None:
    """Each bin with the error of its count."""
    binned = take(binned, binned["events"] > 0)
    values, factor = binned[column], np.exp(1 / np.sqrt(binned["events"]))
    axes.loglog(binned["middle_s"], values, "o", color=INK, ms=2.5, mew=0)
    axes.vlines(binned["middle_s"], values / factor, values * factor, color=INK, lw=0.6)
