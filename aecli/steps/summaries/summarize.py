"""`summarize`: a row per specimen and a comparison of groups, from hits, features or events."""

import contextlib
import logging
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from aecli.analysis import comparisons, dimension, fault
from aecli.analysis.b_value import FEWEST_EVENTS
from aecli.analysis.checks import with_checks
from aecli.collection.differences import Affects, Difference, each_once
from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.learning.classes import order_in_time, ordered_classes
from aecli.records.location import EVENT_LABELS, SHARES
from aecli.records.summary import ERRORS, Summary
from aecli.records.tables import Table, is_text, numbers, spelt_as, table_of_rows, take
from aecli.settings.needs import AMPLITUDES, PEAK_FREQUENCIES, RA_AND_AF, UNGROUPED, Need
from aecli.settings.results import PLACES, SummarizeSettings
from aecli.steps.summaries.specimens import SpecimenRows, specimen_rows
from aecli.store.atomic import check_output, scratch_beside
from aecli.store.files import save_record
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile

log = logging.getLogger(__name__)

# The order of the columns. The shares of bands and mechanisms follow `_OF_EMISSION`.
_OF_STAGE = ("start_s", "end_s", "start_load_share")
_OF_EMISSION = (
    *("hits", "share_of_hits", "events", "located_events", "duration_s", "hit_rate_hz"),
    *("event_rate_hz", "total_counts", "total_energy_aj", "clipped_hits", "highest_amplitude_db"),
    *("threshold_db", "b_value", "b_error", "b_events", "completeness_db"),
    *("b_positive", "b_positive_error", "location_error_m", "tensile_share"),
    "events_with_mechanism",
)
_OF_PLACES = (
    *("fault_strike_deg", "fault_strike_error_deg", "fault_dip_deg", "fault_dip_error_deg"),
    *("fault_thickness_m", "fault_thickness_error_m", "fault_share", "correlation_dimension"),
    *("correlation_dimension_error", "dimension_from_m", "dimension_to_m"),
)
_QUARTILES = tuple(f"{name}_{end}_quartile" for name in SHARES for end in ("lower", "upper"))
_OF_TENSORS = ("events_with_tensor", *(f"median_{name}" for name in SHARES), *_QUARTILES)
_OF_CURVE = (
    *("peak_load_v", "peak_load_n", "peak_stress_pa", "peak_strain", "peak_time_s", "load_cycles"),
    *("peak_differential_stress_pa", "confining_pa", "pore_pressure_pa", "modulus_pa"),
    *("stiffness_n_per_m", "poisson_ratio", "crack_initiation_stress_pa", "crack_damage_stress_pa"),
    "clock_offset_s",
)
_CELL_OFFSET = 0.02  # of the axial stress: a load cell that reads further from it gets a note
# Present even if no specimen has a value.
_ALWAYS = ("total_counts", "total_energy_aj", "b_value", "b_error", "b_positive")
_ALWAYS_OF_CURVE = ("peak_load_n", "peak_stress_pa")
# These describe the measurement, not the specimen.
_NOT_COMPARED = (
    *_OF_STAGE,
    *ERRORS.values(),
    *("dimension_from_m", "dimension_to_m", "events_with_mechanism", "location_error_m"),
    *("events_with_tensor", *_QUARTILES),
    "fault_strike_deg",  # it depends on how the specimen was rotated in its jacket
    *("threshold_db", "completeness_db", "b_events", "clipped_hits"),
    *("peak_time_s", "clock_offset_s"),
)
_SAME_THRESHOLD_DB = 1.0
_SAME_RANGE = 1.25  # two ranges of the correlation dimension agree within this factor


def summarize(
    inputs: Inputs, output: FileName, settings: SummarizeSettings = SummarizeSettings()
) -> Summary:
    """Write a row for each specimen and stage, and compare the groups of `settings.by`.

    The inputs hold hits, features or events, and a specimen may come both as events and as one
    of the others. `settings.report` and `settings.figures` also get the study's page and figures.
    """
    paths = as_paths(inputs)
    _check_outputs(paths, Path(output), settings)
    collections = _collections(paths)
    with concerning(*paths):
        by = _label_named(settings.by, collections) if settings.by else ""
        specimens = specimen_rows(collections, by, settings)
        summary = _tables(specimens, by)
        if by:
            summary = _with_comparisons(summary, collections)
        facts = {each.name: each.facts for each in specimens}
        summary = with_checks(summary, facts, settings.reasons() | _empty_files(collections))
        settings.check(_found(summary.specimens, collections))
    summary = replace(summary, notes=[*_notes(summary, collections, settings), *summary.notes])

    earlier = (history for each in collections for history in each.histories)
    history = extend_history("summarize", settings, paths, *earlier)
    written = {}
    with contextlib.ExitStack() as scratch:  # no output appears unless all can be written
        if settings.report or settings.figures:
            from aecli.report.study import study_files

            for path, content in study_files(summary, collections, history, settings):
                check_output(path, paths)
                written[path] = scratch.enter_context(scratch_beside(path))
                written[path].write_bytes(content)
        save_record(output, "summary", summary, history, any(e.simulated for e in collections))
        # The page comes last, so that after a kill make does not take older figures for new ones.
        for path, partial in written.items():
            partial.replace(os.path.realpath(path))
    if flagged := summary.flagged():
        log.warning(f"Specimens to look at: {listing(flagged)}.")
    return summary


def _check_outputs(inputs: Sequence[Path], output: Path, settings: SummarizeSettings) -> None:
    check_output(output, inputs)
    if settings.report:
        check_output(settings.report, inputs)
    settings.check()
    if settings.figures and settings.figures.exists() and not settings.figures.is_dir():
        raise UsageError("is a file", "Give --figures a folder", settings.figures)
    named = [path.resolve() for path in (output, settings.report, settings.figures) if path]
    if len(set(named)) < len(named):
        raise UsageError("two outputs have the same name", "Give each a different name")


def _collections(paths: Sequence[Path]) -> list[Collection]:
    """A collection for each kind of file."""
    by_kind: dict[str, list[Path]] = {}
    for path in paths:
        with HitsFile(path) as file:
            by_kind.setdefault(file.kind, []).append(path)
    collections = [Collection(each) for each in by_kind.values() or [[]]]
    for each in collections:
        if len(each.specimens) > 1:
            each.refuse_copies()  # a copy would count as a further specimen
    return collections


def _label_named(name: str, collections: Sequence[Collection]) -> str:
    if found := spelt_as(name, [column for each in collections for column in each.columns]):
        return found
    labels = dict.fromkeys(label for each in collections for label in each.labels)
    remedy = suggestion(name, labels) if labels else "Give it labels with aecli label --manifest"
    raise AecliError(f"has no label '{name}'", remedy)


def _empty_files(collections: Sequence[Collection]) -> dict[str, str]:
    return {
        hits.paths[index].stem: "Its file has no hits."
        for hits in collections
        if hits.kind != "events"
        for index in np.setdiff1d(range(len(hits.paths)), hits.file_of_row())
    }


def _tables(specimens: Sequence[SpecimenRows], by: str) -> Summary:
    names = dict.fromkeys(name for each in specimens for name in each.labels)
    has_intervals = any("start_s" in row for each in specimens for row in each.stages.values())
    varying = {name for each in specimens for name, own in each.labels.items() if len(own) > 1}
    varying |= {"specimen", *EVENT_LABELS, *["stage"] * has_intervals}
    constant = [name for name in names if name not in varying]
    taken = {*_OF_STAGE, *_OF_EMISSION, *_OF_TENSORS, *_OF_PLACES, *_OF_CURVE}
    column = {name: f"{name}_label" if name in taken else name for name in names}

    def identity(each: SpecimenRows) -> dict[str, object]:
        labels = {column[name]: "".join(each.labels.get(name, [])) for name in constant}
        return {"specimen": each.name, **labels}

    whole = _table((identity(each) | each.whole for each in specimens), _ALWAYS_OF_CURVE)
    stages = _table(
        identity(each) | {"stage": name} | row
        for each in specimens
        for name, row in each.stages.items()
    )
    members: Table = {}
    if by in constant or by == "specimen":
        members = take(whole, whole[column[by]] != "")
    elif by:
        members = _table(
            {"specimen": each.name, column[by]: name} | row
            for each in specimens
            for name, row in each.groups.items()
        )
    if by and not len(members.get("specimen", [])):
        raise AecliError(f"no hit has a value for '{by}'", "Label them with aecli label")
    return Summary(whole, stages, [column[name] for name in constant], column.get(by, ""), members)


def _table(rows: Iterable[Mapping[str, object]], always: Sequence[str] = ()) -> Table:
    """A table of the rows, with the text columns first. Most empty columns are dropped."""
    if not (table := table_of_rows(rows)):
        return {}
    shares = [name for name in table if "band_share" in name or _of_mechanisms(name)]
    shares.sort(key=lambda name: "_polarity_" in name)
    always = [*always, *_OF_PLACES] if "located_events" in table else always
    texts = [name for name in table if is_text(table[name])]
    order = [*texts, *_OF_STAGE, *_OF_EMISSION, *shares, *_OF_TENSORS, *_OF_PLACES, *_OF_CURVE]
    return {
        name: table.get(name, numbers(table, name))
        for name in dict.fromkeys([*order, *table])
        if name in (*texts, *_ALWAYS, *always) or np.isfinite(numbers(table, name)).any()
    }


def _of_mechanisms(column: str) -> bool:
    return "_event_share" in column or "_polarity_share" in column


def _with_comparisons(summary: Summary, collections: Sequence[Collection]) -> Summary:
    members, by = summary.members, summary.by
    stage_order = order_in_time(stage for each in collections for stage in each.stages)
    groups = ordered_classes(members[by].tolist(), stage_order)
    names = [
        name
        for name in members
        if name not in _NOT_COMPARED
        and not name.endswith("_if_shear")
        and np.isfinite(numbers(members, name)).any()
    ]
    if "load_cycles" in names and np.nanmax(members["load_cycles"]) == 1:
        names.remove("load_cycles")
    if by in EVENT_LABELS:
        names = [name for name in names if not _of_mechanisms(name) and name not in _OF_TENSORS]
    notes, barred = [], dict[str, str]()
    if "correlation_dimension" in names and _ranges_differ(members):
        barred["correlation_dimension"] = "its range differs: give --dimension-range-mm"
    if lacking := sorted(set(summary.specimens["specimen"]) - set(members["specimen"])):
        notes.append(f"The comparison leaves out specimens with no {by}: {listing(lacking, 8)}.")
    specimens = {group: members["specimen"][members[by] == group].tolist() for group in groups}
    for each in _differences(collections):
        affected = [name for name in _affected_by(each.affects, names) if name not in barred]
        if affected and each.between(specimens):
            barred |= dict.fromkeys(affected, f"the {each.setting} differs")
            notes.append(
                f"The groups differ in their {each.setting}, so these are not tested: "
                f"{listing(affected, 4)}."
            )
    if "hits" not in barred and "threshold_db" in members:  # it may also change during each test
        levels = [members["threshold_db"][members[by] == group] for group in groups]
        medians = [np.nanmedian(own) for own in levels if np.isfinite(own).any()]
        if np.ptp(medians) > _SAME_THRESHOLD_DB:
            barred |= dict.fromkeys(_affected_by("level", names), "the threshold differs")
            notes.append(
                f"The groups were recorded with thresholds from {min(medians):.0f} to "
                f"{max(medians):.0f} dB, so their emission is not tested, except for the b-value."
            )
    tests = comparisons.compare_groups(members, by, groups, names, barred)
    if made := np.count_nonzero(np.isfinite(tests["p_value"])):
        notes.append(f"The corrected p allows for the number of tests ({made}), by Holm's method.")
    elif not barred:
        notes.append(
            "There are too few specimens for a p-value, and more hits would not help. A test needs "
            f"{comparisons.FEWEST_SPECIMENS} specimens in each of at least two groups."
        )
    means = comparisons.group_means(members, by, groups, names)
    return replace(summary, groups=means, comparisons=tests, notes=notes)


def _ranges_differ(table: Table) -> bool:
    ends_m = np.array([table["dimension_from_m"], table["dimension_to_m"]])
    return bool(np.any(np.nanmax(ends_m, axis=1) > _SAME_RANGE * np.nanmin(ends_m, axis=1)))


def _affected_by(affects: Affects, names: Sequence[str]) -> list[str]:
    """The quantities that a different set-up could change. It never changes the load curve."""
    safe = [name for name in names if name in _OF_CURVE or "_load_share" in name]
    if affects in ("level", "choice"):
        safe += ["b_value", "b_positive", "fault_dip_deg"]
    if affects == "choice":  # fewer channels hear fewer hits, but hits of the same kind
        safe += [name for name in names if name.startswith(("tensile_share", "band_share"))]
    return [name for name in names if name not in safe]


def _found(columns: Table, collections: Sequence[Collection]) -> dict[Need, bool]:
    """Whether the data meets each need that a setting may have."""
    events = (hits.numbers(["event"]).get("event", np.nan) for hits in collections)
    return {
        AMPLITUDES: "highest_amplitude_db" in columns,
        UNGROUPED: not all(np.isfinite(each).all() for each in events),
        PLACES: "located_events" in columns,
        RA_AND_AF: "tensile_share" in columns,
        PEAK_FREQUENCIES: any(name.startswith("band_share") for name in columns),
    }


def _notes(
    summary: Summary, collections: Sequence[Collection], settings: SummarizeSettings
) -> list[str]:
    table, notes = summary.specimens, []
    if "tensile_share" in table:
        notes.append(f"Hits above the line AF = {settings.slope:g} kHz per ms/V × RA are tensile.")
    if len(clipped := table["specimen"][numbers(table, "clipped_hits") > 0]):
        notes.append(
            "Some hits are clipped, so the total energy and the highest amplitude are too low for "
            f"{listing(clipped.tolist(), 8)}."
        )
    if len(lacking := table["specimen"][np.isnan(table["b_value"])]):
        notes.append(
            f"A b-value needs {FEWEST_EVENTS} events of varied amplitude at or above the "
            f"completeness level. There is none for {listing(lacking.tolist(), 8)}."
        )
    if lowered := _lowered_b(table) + _lowered_b(summary.stages):
        notes.append(
            "The b-value is clearly lower than b-positive. That happens when weak events are "
            f"missed during bursts. Quote b-positive for {listing(lowered, 8)}."
        )
    notes += _notes_on_places(table)
    if offset := _offset_peak_stresses(table):
        notes.append(
            "The peak stress is the load cell's reading over the specimen's area. At rest, the "
            "cell did not read the confining pressure, as when the ram is wider than the specimen "
            "or the cell is inside the vessel. As the axial stress, quote the differential stress "
            f"plus the confining pressure: {listing(offset, 8)}."
        )
    if np.isnan(table["peak_stress_pa"]).all():
        notes.append(
            "For stress and modulus, give the manifest the columns diameter_mm and length_mm, or "
            "give aecli label the flags of those names."
            if np.isfinite(table["peak_load_n"]).any()
            else "For the peak load, give aecli label a load curve in newtons."
        )
    for each in collections:
        for filtering in dict.fromkeys("; ".join(meta.filtering) for meta in each.metas):
            notes += [f"The {each.kind} were filtered: {filtering}."] * bool(filtering)
    return notes + [f"The set-ups differ: {it}." for it in each_once(_differences(collections))]


def _offset_peak_stresses(table: Table) -> list[str]:
    """The axial stress σ1 = (σ1 − σ3) + σ3 at each peak where the cell reads another."""
    axial_pa = numbers(table, "peak_differential_stress_pa") + numbers(table, "confining_pa")
    offset = np.abs(numbers(table, "peak_stress_pa") - axial_pa) > _CELL_OFFSET * axial_pa
    return [
        f"{stress_pa / 1e6:.4g} MPa for {name}"
        for name, stress_pa in zip(table["specimen"][offset], axial_pa[offset], strict=True)
    ]


def _lowered_b(table: Table) -> list[str]:
    """The specimens or stages whose b lies well below their b-positive, by the errors of both."""
    b, positive = numbers(table, "b_value"), numbers(table, "b_positive")
    error = np.maximum(3 * numbers(table, "b_error"), 2 * numbers(table, "b_positive_error"))
    return [
        " in ".join(str(table[key][row]) for key in ("specimen", "stage") if key in table)
        for row in np.flatnonzero(positive - b > error)
    ]


def _notes_on_places(table: Table) -> list[str]:
    located = numbers(table, "located_events")
    no_fault = np.isnan(numbers(table, "fault_dip_deg"))
    no_dimension = np.isnan(numbers(table, "correlation_dimension"))
    no_dimension &= located >= dimension.FEWEST_EVENTS
    findings = {
        f"A fault needs {fault.FEWEST_EVENTS} located events, and a correlation dimension "
        f"{dimension.FEWEST_EVENTS}. There are fewer for": located < dimension.FEWEST_EVENTS,
        "No fault is given where the events form a diffuse cloud, clusters, a line or a layer at "
        "a face, or were located on a given plane:": no_fault & (located >= fault.FEWEST_EVENTS),
        "The correlation dimension needs pairs of events that are near each other, but further "
        "apart than their location error. There are too few such pairs for": no_dimension,
    }
    return [
        f"{finding} {listing(table['specimen'][rows].tolist(), 8)}."
        for finding, rows in findings.items()
        if rows.any()
    ]


def _differences(collections: Sequence[Collection]) -> list[Difference]:
    """How the set-ups differ. Files of hits show this better than events, so they are preferred."""
    of_hits = {name for each in collections if each.kind != "events" for name in each.specimens}
    useful = (c for c in collections if c.kind != "events" or not of_hits >= set(c.specimens))
    return [found for each in useful for found in each.differences]
