"""The facts and tables of an events file, and its located events for ParaView."""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from aecli.errors import AecliError
from aecli.records.location import LOCATED, PLACE, STATUSES, class_shares, places
from aecli.records.tables import Array, Coded, Table, is_text, stacked
from aecli.store.events import EventsFile
from aecli.store.kinds import Facts, Kind, NamedTables, rows_of

_INTERNAL = ("first_pick",)
_HEAD = """<?xml version="1.0" encoding="utf-8"?>
<VTKFile type="PolyData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
<PolyData><Piece NumberOfPoints="{0}" NumberOfVerts="{0}">
"""


def _facts(file: EventsFile) -> Facts:
    counts = {name: Counter[str]() for name in ("status", "mechanism", "tensor_status")}
    for events in file.batches(counts.keys() & file.columns):
        for name, column in events.table.items():
            counts[name].update(column.tolist())
    errors_m = file.table(["error_m"])["error_m"]
    errors_m = errors_m[np.isfinite(errors_m)]
    statuses = counts["status"]
    classes = file.table({"polarity_class", "shear_misclass_chance"}.intersection(file.columns))
    problems = [
        f"{statuses[status]:,} of {len(file):,} events have the status {status} ({reason})."
        for status, reason in STATUSES.items()
        if statuses[status] and status != LOCATED
    ]
    for name, geometry in file.located.geometries.items():
        problems += [f"{name}: {finding}" for _, finding in geometry.sensor_findings()]
    return {
        "events": len(file),
        "located": statuses[LOCATED],
        "statuses": dict(statuses.most_common()),
        "tensor_statuses": dict(counts["tensor_status"].most_common()),
        "median_error_m": float(np.median(errors_m)) if len(errors_m) else None,
        "mechanisms": {name: n for name, n in counts["mechanism"].most_common() if name},
        "polarity_classes": [
            {"polarity_class": name, "share": share, "share_of_pure_shear": by_shear}
            for name, (share, by_shear) in class_shares(classes).items()
        ],
        "columns": [name for name in file.columns if name not in _INTERNAL],
        "specimens": rows_of(file.located.fits),
        "problems": problems,
    }


def _tables(file: EventsFile) -> Iterator[Table]:
    names = dict.fromkeys(["specimen", "event", "time_s", *PLACE, *file.columns])
    shown = [name for name in names if name not in (*_INTERNAL, "channel")]
    yield from (events.table for events in file.batches([*shown, "channel"]))


def _picks(file: EventsFile) -> Iterator[Table]:
    for events in file.batches(["specimen", "first_pick", "hits"]):
        specimen = np.repeat(events.table["specimen"], events.table["hits"])
        yield {"specimen": specimen} | file.picks_of(events.table)


def _named_tables(file: EventsFile) -> NamedTables:
    sensors = {name: geometry.sensors for name, geometry in file.located.geometries.items()}
    return {"picks": _picks(file), "sensors": stacked("specimen", sensors), **file.side_tables()}


def _for_paraview(file: EventsFile, path: Path) -> tuple[int, str]:
    points = places(file.table(PLACE))
    if not len(rows := np.flatnonzero(np.isfinite(points[:, 0]))):
        raise AecliError("has no located event", "See the reasons with aecli info")
    names = (name for name in file.columns if name not in (*PLACE, *_INTERNAL, "status", "hit_id"))
    columns = ((name, file.table([name], rows)[name]) for name in names)
    mark = [("simulated", np.ones(len(rows)))] if file.simulated else []
    _write_vtp(path, points[rows], chain(columns, mark))
    return len(rows), "located events"


def _write_vtp(path: Path, points: Array, columns: Iterable[tuple[str, Array]]) -> None:
    """Write `points`, shaped (n, 3), and their columns as VTK PolyData, one column at a time.

    ParaView cannot colour by text, so a text column NAME holds codes from 0, and NaN for "".
    The field array NAME_names lists what the codes stand for.
    """
    legends, indices = [], np.arange(len(points) + 1, dtype="<i8")
    with path.open("w", encoding="utf-8") as file:
        file.write(_HEAD.format(len(points)) + "<Points>")
        file.write(_array("Points", "Float64", points.astype("<f8").tobytes(), components=3))
        file.write("</Points><Verts>" + _array("connectivity", "Int64", indices[:-1].tobytes()))
        file.write(_array("offsets", "Int64", indices[1:].tobytes()) + "</Verts><PointData>")
        for name, column in columns:
            if is_text(column):
                coded = Coded.of(column)
                words = [word for word in coded.names.tolist() if word]
                column = np.where(column == "", np.nan, coded.codes - ("" in coded.names))
                text = "".join(f"{word}\0" for word in words).encode()
                legends.append(_array(f"{name}_names", "String", text, tuples=len(words)))
            file.write(_array(name, "Float64", column.astype("<f8").tobytes()))
        file.write(f"</PointData></Piece><FieldData>{''.join(legends)}</FieldData>")
        file.write("</PolyData></VTKFile>\n")


def _array(name: str, kind: str, content: bytes, components: int = 1, tuples: int = 0) -> str:
    """`tuples` is the number of values, which only text must state."""
    name = quoteattr("".join(filter(str.isprintable, name)))
    tag, size = "DataArray", f'NumberOfComponents="{components}"'
    if kind == "String":
        tag, size = "Array", f'NumberOfTuples="{tuples}"'
    text = base64.b64encode(len(content).to_bytes(8, "little") + content).decode()
    return f'<{tag} type="{kind}" Name={name} {size} format="binary">{text}</{tag}>\n'


KIND: Kind[EventsFile] = Kind(
    content=EventsFile,
    facts=_facts,
    tables=_tables,
    named_tables=_named_tables,
    exports={".vtp": _for_paraview},
)
