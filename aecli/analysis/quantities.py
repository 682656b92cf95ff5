"""The quantities of a summary, computed from a specimen's hits or events and its load curve."""

import contextlib
from collections.abc import Sequence

import numpy as np

from aecli.analysis import activity, catalogue, dimension
from aecli.analysis.b_value import NoBValue, b_positive, fit_law
from aecli.analysis.fault import find_fault
from aecli.records.location import MECHANISMS, SHARES, Shape, class_shares
from aecli.records.meta import Stage
from aecli.records.tables import Array, Table, numbers, row_count, take
from aecli.settings.results import SummarizeSettings
from aecli.stages.curves import PRESSURES, value_at
from aecli.stages.dimensions import from_start
from aecli.stages.loading import Loading
from aecli.stages.mechanics import dilatancy, elastic_line
from aecli.units import AJ_PER_V2S, volts_to_db

Quantities = dict[str, float]

# What `Emission` reads, beside `catalogue.PLACES` and `EVENT_LABELS`. Any may be lacking.
NUMBERS = (
    *catalogue.COLUMNS,
    *activity.RA_AF_COLUMNS,
    *("counts", "absolute_energy_aj", "energy_v2s", "peak_frequency_hz"),
    *("shear_misclass_chance", *SHARES),
)


class Emission:
    """One specimen's hits or, with `are_events`, its events."""

    def __init__(
        self,
        table: Table,
        settings: SummarizeSettings,
        band_edges_hz: Sequence[float] | None,
        are_events: bool,
        shape: Shape | None,
    ) -> None:
        self.table, self._settings, self._band_edges_hz = table, settings, band_edges_hz
        self._are_events, self._shape, self._range_m = are_events, shape, None
        self._events = catalogue.catalogue(table, settings.event_window_s)
        self._lacks_clock = catalogue.lacks_clock(table)
        self._has_events = are_events or bool(np.isfinite(numbers(table, "event")).any())
        if catalogue.has_places(table):  # all stages get one range, so that they can be compared
            self._places_m, rows = catalogue.places_of(table, are_events), self._events["row"]
            located = self._places_m[rows], catalogue.scatter_of(table)[rows]
            self._range_m = dimension.range_m(*located, settings.dimension_range_mm)

    def duration_s(self, rows: Array | slice = slice(None)) -> float:
        """From the first hit to the last. NaN if times count from each record's own start."""
        time_s = np.empty(0) if self._lacks_clock else self.table["time_s"][rows]
        return _highest(time_s) + _highest(-time_s)

    def quantities(self, chosen: Array | None, duration_s: float) -> Quantities:
        """The numbers of the `chosen` hits, or of all. An event goes with its first hit."""
        table, events = self.table, self._events
        if chosen is not None:
            table, events = take(table, chosen), take(events, chosen[events["row"]])
        hits = int(np.nansum(table["hits"])) if self._are_events else row_count(table)
        per_s = 1 / duration_s if duration_s > 0 else np.nan
        found = {"hits": hits, "duration_s": duration_s, "hit_rate_hz": hits * per_s}
        if self._has_events:
            found |= {"events": row_count(events), "event_rate_hz": row_count(events) * per_s}
        if not self._are_events:  # an event keeps the features of its strongest hit alone
            found["total_counts"] = self._total(table, "counts")
            energy_aj = self._total(table, "absolute_energy_aj")
            in_v2s = self._total(table, "energy_v2s") * AJ_PER_V2S
            found["total_energy_aj"] = in_v2s if np.isnan(energy_aj) else energy_aj
            if "clipped" in table:
                found["clipped_hits"] = int(np.nansum(table["clipped"]))
        found["highest_amplitude_db"] = _highest(numbers(table, "amplitude_db"))
        thresholds_db = _known(volts_to_db(numbers(table, "threshold_v")))
        found["threshold_db"] = np.median(thresholds_db) if len(thresholds_db) else np.nan
        found |= self._b_values(events) | self._shares(table) | self._cloud(events)
        return found | _mechanisms(table, events)

    def _total(self, table: Table, name: str) -> float:
        """NaN where it was not measured, but 0 in a stage that has no hits."""
        measured = len(_known(numbers(table if row_count(table) else self.table, name)))
        return float(_known(numbers(table, name)).sum()) if measured else np.nan

    def _b_values(self, events: Table) -> Quantities:
        found: Quantities = {}
        with contextlib.suppress(NoBValue):
            law = fit_law(events, self._settings.completeness_db)
            found |= {"b_value": law.b, "b_error": law.error, "b_events": law.events}
            found["completeness_db"] = law.completeness_db
        with contextlib.suppress(NoBValue):
            law = b_positive(events)
            found |= {"b_positive": law.b, "b_positive_error": law.error}
        return found

    def _cloud(self, events: Table) -> Quantities:
        if not catalogue.has_places(self.table):
            return {}
        places_m = self._places_m[events["row"]]
        located = events["row"][np.isfinite(places_m).all(axis=1)]
        found: Quantities = {"located_events": len(located)}
        if len(error_m := _known(catalogue.errors_of(self.table)[located])):
            found["location_error_m"] = float(np.median(error_m))
        return found | of_places(places_m, self._shape, self._range_m)

    def _shares(self, table: Table) -> Quantities:
        tensile = activity.tensile_shares(*activity.ra_af(table), np.array([self._settings.slope]))
        found = {"tensile_share": float(tensile["tensile_share"][0])}
        if (edges_hz := self._band_edges_hz) is not None:
            bands = activity.band_shares(numbers(table, "peak_frequency_hz"), edges_hz)
            edges = ["0k", *(f"{edge / 1e3:.10g}k" for edge in edges_hz), "up"]
            for low, high, share in zip(edges, edges[1:], bands["share_of_hits"], strict=False):
                found[f"band_share_{low}_{high}"] = share
        return found


def of_places(places_m: Array, shape: Shape | None, range_m: dimension.Range | None) -> Quantities:
    """The fault and the correlation dimension of some events, as far as they have them."""
    fault = find_fault(places_m, shape)
    found = {f"fault_{name}": value for name, value in vars(fault).items()} if fault else {}
    if range_m and (slope := dimension.correlation_dimension(places_m, range_m)):
        found |= {"correlation_dimension": slope.value, "correlation_dimension_error": slope.error}
        found |= {"dimension_from_m": range_m[0], "dimension_to_m": range_m[1]}
    return found


def _mechanisms(table: Table, events: Table) -> Quantities:
    """The mechanisms, polarity classes and tensors' shares, if the table has a row per event."""
    if row_count(table) != row_count(events):
        return {}
    found: Quantities = {}
    counts = [np.count_nonzero(table.get("mechanism", np.array("")) == name) for name in MECHANISMS]
    if total := sum(counts):
        found |= {f"{m}_event_share": n / total for m, n in zip(MECHANISMS, counts, strict=True)}
        found["events_with_mechanism"] = int(total)
    for name, (share, if_shear) in class_shares(table).items():
        found |= {f"{name}_polarity_share": share, f"{name}_polarity_share_if_shear": if_shear}
    for name in SHARES:
        if len(shares := _known(numbers(table, name))):
            found.setdefault("events_with_tensor", len(shares))
            low, median, high = np.percentile(shares, [25, 50, 75])
            found[f"median_{name}"] = median
            found |= {f"{name}_lower_quartile": low, f"{name}_upper_quartile": high}
    return found


def of_curve(loading: Loading, stages: Sequence[Stage]) -> Quantities:
    """The peak, the elastic slopes, and the load at each stage's start as a share of the peak."""
    if loading.load_path:  # files of schemas 1 and 2 count strain from the curve's first reading
        loading = loading.with_curve(from_start(loading.curve, loading.load_path.start))
    curve, found = loading.curve, loading.peak_facts()
    found["clock_offset_s"] = loading.clock.offset_s
    at_peak = {"strain": "peak_strain"} | {name: name for name in PRESSURES}
    for column, name in at_peak.items():
        if column in curve and loading.peak:
            found[name] = value_at(curve, column, np.array([loading.peak.time_s]))[0]
    found |= dilatancy(loading, stages)
    stress = "differential_stress_pa" if "differential_stress_pa" in curve else "stress_pa"
    slopes = {
        "modulus_pa": (stress, "strain"),
        "stiffness_n_per_m": ("load_n", "displacement_m"),
    }
    for name, columns in slopes.items():
        if line := elastic_line(loading, stages, *columns):
            found[name] = line[0]
    # The first stage starts with the loading, and `post_peak` at the peak.
    for stage in (each for each in stages[1:] if each.name != "post_peak"):
        share = loading.share_at(np.array([stage.start_s]))[0]
        found.setdefault(f"{stage.name}_start_load_share", share)
    return found


def _known(values: Array) -> Array:
    return np.asarray(values[np.isfinite(values)])


def _highest(values: Array) -> float:
    return float(np.fmax.reduce(values, initial=np.nan))
