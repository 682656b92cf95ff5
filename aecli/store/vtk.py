"""Points with their values as a VTK PolyData file (.vtp), which ParaView opens."""

import base64
from collections.abc import Iterable
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from aecli.records.tables import Array, Coded, is_text

_HEAD = """<?xml version="1.0" encoding="utf-8"?>
<VTKFile type="PolyData" version="1.0" byte_order="LittleEndian" header_type="UInt64">
<PolyData><Piece NumberOfPoints="{0}" NumberOfVerts="{0}">
"""


def write_points(path: Path, points: Array, columns: Iterable[tuple[str, Array]]) -> None:
    """Write `points`, shaped (n, 3), and named columns, which are taken one at a time.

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
