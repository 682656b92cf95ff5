"""A press's record of a test, from a table, a TDMS file or a MATLAB file."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from aecli import limits
from aecli.errors import AecliError, FileName, blaming_the_file, concerning, listing
from aecli.records.signals import LoadCurve
from aecli.records.tables import Array, Table
from aecli.settings.acquire import TableSettings
from aecli.sources.tables import measures
from aecli.sources.tables.headers import (
    Column,
    Header,
    assign,
    check_strain,
    has_name,
    is_unitless,
    settle_units,
)
from aecli.sources.tables.reader import TableReader, describe_columns, open_table
from aecli.sources.tables.vocabulary import DIFFERENTIAL, LOAD_CURVE

log = logging.getLogger(__name__)

_FEW_GAPS = 0.01  # the share of rows that may lack a column's value
_PEAK_LAG = 0.01  # a listed peak may lie this share of the curve's duration after its end
_DATE_S = 1e8  # three years: a later time is a date, counted from 1904 or 1970
_TOO_LONG = "rows of a load curve", "Export it at a lower rate"
_CHECK_IT = "Check the path, and that the file is whole"


def read_load_curve(path: FileName, settings: TableSettings = TableSettings()) -> LoadCurve:
    """A load curve in SI units, with the signs and the order of rows that it was saved with."""
    path = Path(path)
    with concerning(path):
        if path.suffix.lower() == ".tdms":
            (values, columns), simulated = _from_tdms(path, settings), False
        elif path.suffix.lower() == ".mat":
            (values, columns), simulated = _from_matlab(path, settings), False
        else:
            values, columns, simulated = _from_table(path, settings)
        values = _usable(values, path)
    used = {each.quantity.column: each for each in columns if each.quantity.column in values}
    strains = {name: each for name, each in used.items() if each.quantity.unit == "strain"}
    return LoadCurve(
        **values,
        differential=frozenset(name for name, each in used.items() if has_name(each, DIFFERENTIAL)),
        unitless=frozenset(name for name, each in strains.items() if is_unitless(each, settings)),
        simulated=simulated,
    )


def _from_table(path: Path, settings: TableSettings) -> tuple[Table, list[Column], bool]:
    table = open_table(path, LOAD_CURVE, settings)
    table.require(["time"], ["load", "stress"])
    table.prepare()
    table.check_decimal()
    table.describe("not used", table.other_names().values())
    rows = table.whole(limits.LOAD_ROWS, *_TOO_LONG)
    columns = {name: rows.values[column.index] for name, column in table.by_name.items()}
    _check_other_blocks(table, columns["time_s"])
    return columns, table.columns, table.layout.simulated


def _check_other_blocks(table: TableReader, time_s: Array) -> None:
    """A block with other columns may list the curve's peaks, but must not continue the test."""
    index, known = table.by_name["time_s"].index, time_s[np.isfinite(time_s)]
    unit_s = measures.size(table.units.get(index, "s"), "s") or 1
    for line, cell in table.body.row_filter.other_times if len(known) else ():
        value = table.body.value(index, cell)
        if value is not None and value * unit_s > known.max() + _PEAK_LAG * np.ptp(known):
            place = table.layout.page.place(line)
            finding = f"the test goes on in a table with other columns, as on {place}"
            raise AecliError(finding, "Export the whole test with the same columns")


def _from_matlab(path: Path, settings: TableSettings) -> tuple[Table, list[Column]]:
    from aecli.sources.matlab import read_columns

    with blaming_the_file("cannot be read as MATLAB", _CHECK_IT):
        vectors = read_columns(path, LOAD_CURVE, settings)
    return _from_vectors(list(map(Header, vectors)), list(vectors.values()), path, settings)


def _from_tdms(path: Path, settings: TableSettings) -> tuple[Table, list[Column]]:
    from nptdms import TdmsFile

    from aecli.sources.tdms_segments import check_segments

    with blaming_the_file("cannot be read as TDMS", _CHECK_IT), path.open("rb") as file:
        check_segments(path)
        groups = TdmsFile.open(file).groups()
        channels = [each for group in groups for each in group.channels() if len(each)]
        headers = [
            # LabVIEW's time stamps are in seconds.
            Header(each.name, str(each.properties.get("unit_string", "")), "s" * _is_stamp(each))
            for each in channels
        ]
        return _from_vectors(headers, channels, path, settings)


def _from_vectors(
    headers: list[Header], vectors: Sequence[Any], path: Path, settings: TableSettings
) -> tuple[Table, list[Column]]:
    """The curve in MATLAB's vectors, or in TDMS channels, which may state their own timing."""
    limits.check(len(vectors), limits.COLUMNS, "channels", "Leave some of them out")
    found = assign(headers, LOAD_CURVE, settings)
    names = {column.quantity.name: column for column in found}
    load = names.get("load", names.get("stress"))
    timing = getattr(vectors[load.index], "properties", {}) if load else {}
    if load is None or not ("time" in names or "wf_increment" in timing):
        lacking = "load" if load is None else "time"
        finding = f"has nothing that is named as the {lacking}: it has {listing(map(str, headers))}"
        raise AecliError(finding, f"Name it with --column {lacking}=NAME")
    units = settle_units(found, settings)
    limits.check(count := len(vectors[load.index]), limits.LOAD_ROWS, *_TOO_LONG)
    columns = {}
    for column in found:
        ours, vector = column.quantity, vectors[column.index]
        if len(vector) != count:
            finding = f"'{column.header}' has {len(vector):,} values and '{load.header}' {count:,}"
            raise AecliError(finding, f"Choose another with --column {ours.name}=NAME")
        values = vector[:]
        if values.dtype.kind == "M":
            values = (values - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        values = values.astype(float)
        check_strain(column, values, settings)
        columns[ours.column] = measures.convert(values, units[column.index], ours.unit)
    if "time" not in names:
        steps = np.arange(count, dtype=float)
        columns["time_s"] = timing.get("wf_start_offset", 0) + timing["wf_increment"] * steps
    log.info(f"{path.name}: {describe_columns(found, units)}")
    return columns, found


def _is_stamp(channel: Any) -> bool:
    return bool(channel.dtype.kind == "M" or channel.name.casefold() == "timestamp")


def _usable(columns: Table, path: Path) -> Table:
    """The rows that are complete. A column with many gaps is left out, so that its rows stay.

    A strain gauge that came off after the peak is kept, and is NaN from there on.
    """
    known = {name: np.isfinite(values) for name, values in columns.items()}
    load = max({"load_n", "stress_pa"} & set(known), key=lambda name: (known[name].sum(), name))
    needed = known["time_s"] & known[load]
    peak = np.where(needed, np.abs(columns[load]), 0).argmax() if needed.any() else len(needed)
    for name in list(columns):
        if name.endswith("strain") and known[name][peak:].any():
            known[name][np.flatnonzero(known[name])[-1] :] = True
        if (gaps := np.sum(needed & ~known[name])) > max(1, _FEW_GAPS * needed.sum()):
            log.warning(f"{path.name}: {name} is not used, as {gaps:,} rows have no value for it")
            del columns[name]
    whole = np.all([known[name] for name in columns], axis=0)
    if whole.sum() < 2:
        raise AecliError("has fewer than two complete rows", "Check that this is the right file")
    if not whole.all():
        log.info(f"{path.name}: left out {np.sum(~whole):,} rows with a missing value")
        columns = {name: values[whole] for name, values in columns.items()}
    if columns["time_s"][0] > _DATE_S:
        log.info(f"{path.name}: its times are dates, so they are counted from the first row")
        columns["time_s"] = columns["time_s"] - columns["time_s"][0]
    return columns
