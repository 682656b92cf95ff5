"""Points with their values as a VTK PolyData file (.vtp), which ParaView opens."""

import base64
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import numpy as np

from aecli.records.tables import Array, Coded, Table, is_text


def write_points(path: Path, points: Array, values: Table) -> None:
    """ParaView cannot colour by text, so a text column NAME holds codes from 0, and NaN for "".

    The field array NAME_names lists what the codes stand for.
    """
    count = len(points)
    file = Element(
        "VTKFile", type="PolyData", version="1.0", byte_order="LittleEndian", header_type="UInt64"
    )
    data = SubElement(file, "PolyData")
    fields = SubElement(data, "FieldData")
    piece = SubElement(data, "Piece", NumberOfPoints=str(count), NumberOfVerts=str(count))
    point_data = SubElement(piece, "PointData")
    for name, column in values.items():
        name = "".join(filter(str.isprintable, name))
        if is_text(column):
            coded = Coded.of(column)
            words = [word for word in coded.names.tolist() if word]
            column = np.where(column == "", np.nan, coded.codes - (len(coded.names) - len(words)))
            text = "".join(f"{word}\0" for word in words).encode()
            _add(fields, "String", text, Name=f"{name}_names", NumberOfTuples=str(len(words)))
        _add(point_data, "Float64", column.astype("<f8").tobytes(), Name=name)
    coordinates = points.astype("<f8").tobytes()
    _add(SubElement(piece, "Points"), "Float64", coordinates, NumberOfComponents="3")
    vertices, indices = SubElement(piece, "Verts"), np.arange(count + 1, dtype="<i8")
    _add(vertices, "Int64", indices[:-1].tobytes(), Name="connectivity")
    _add(vertices, "Int64", indices[1:].tobytes(), Name="offsets")
    ElementTree(file).write(path, encoding="utf-8", xml_declaration=True)


def _add(parent: Element, kind: str, content: bytes, **attributes: str) -> None:
    tag = "Array" if kind == "String" else "DataArray"
    array = SubElement(parent, tag, attributes, type=kind, format="binary")
    array.text = base64.b64encode(len(content).to_bytes(8, "little") + content).decode()
