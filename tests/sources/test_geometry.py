import numpy as np
import pandas as pd
import pytest

from aecli.errors import AecliError
from aecli.settings.location import GeometrySettings
from aecli.sources.geometry import read_known_sources, read_sensors, read_velocities


@pytest.fixture
def saved(tmp_path):
    def save(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return save


def test_measured_tables_agree_with_pandas(data):
    for read, name in ((read_sensors, "sensors"), (read_known_sources, "sources")):
        path = data / f"rock-block/{name}.csv"
        found = np.column_stack(list(read(path).values())) * [1, 1e3, 1e3, 1e3]
        np.testing.assert_allclose(found, pd.read_csv(path))
    path = data / "granite-triaxial/velocities.csv"
    np.testing.assert_allclose(pd.DataFrame(read_velocities(path)), pd.read_csv(path))


def test_other_units_and_orders(saved):
    sensors = read_sensors(saved("Z [cm];Sensor;X (m);y_mm\n1,5;7;0,25;4\n2;3;0;0\n"))
    assert {name: values.tolist() for name, values in sensors.items()} == {
        "channel": [3, 7],
        "x_m": [0, 0.25],
        "y_m": [0, 0.004],
        "z_m": [0.02, 0.015],
    }
    velocities = read_velocities(saved("Time (min),Axial Km S,Radial (mm/µs)\n2,6.5,5.5\n"))
    assert [values[0] for values in velocities.values()] == [120, 6500, 5500]


@pytest.mark.parametrize(
    "read, text, message",
    [
        (read_sensors, "channel,x_mm,y_mm\n1,2,3\n", "no column for the z.*--plane-mm"),
        (read_sensors, "channel,x,y,z\n1,2,3,4\n", "'x' has no unit.*--unit x=UNIT"),
        (read_known_sources, "event,x,y,z\n1,2,3,4\n", r"'x' has no unit.*event,x \(UNIT\)"),
        (read_sensors, "channel,x_mm,y_mm,z_mm\n1,2,,4\n", "line 2 has no value under 'y_mm'"),
        (read_sensors, "channel,x_mm,y_mm,z_mm\n1.5,2,3,4\n", "not a whole number"),
        (read_known_sources, "event,x_mm,y_mm,z_mm\n2,0,0,0\n1,0,0,0\n2,1,1,1\n", "2 and line 4"),
        (read_velocities, "time_s,axial_m_s,radial_m_s\n0,6000,0\n", "not above 0"),
    ],
)
def test_bad_tables(saved, read, text, message):
    with pytest.raises(AecliError, match=message):
        read(saved(text))


def test_places_with_no_z_lie_on_a_level_plane(saved):
    level = GeometrySettings(plane_mm=(0, 0, 2, 10))
    assert read_sensors(saved("channel,x_mm,y_mm,gain\n1,2,3,40\n"), level)["z_m"] == [0.005]
    assert read_known_sources(saved("event,x_mm,y_mm\n1,2,3\n"), level)["z_m"] == [0.005]
    for third in ("Height", "w (mm)"):
        with pytest.raises(AecliError, match="--column z="):
            read_sensors(saved(f"channel,x_mm,y_mm,{third}\n1,2,3,4\n"), level)
    with pytest.raises(AecliError, match="no column for the z"):
        read_sensors(saved("channel,x_mm,y_mm\n1,2,3\n"), GeometrySettings(plane_mm=(1, 1, 0, 9)))


def test_other_headers_and_their_unit_are_given_by_flags(saved):
    path = saved(
        "Instrument_Number,Instrument_Label,Channel_Number,North,East,Down\n1,S1,5,2,3,4\n"
    )
    with pytest.raises(AecliError, match="--column x=HEADER"):
        read_sensors(path)
    column = {"x": "North", "y": "East", "z": "Down"}
    sensors = read_sensors(path, GeometrySettings(column=column, unit=dict.fromkeys("xyz", "cm")))
    assert [values[0] for values in sensors.values()] == [5, 0.02, 0.03, 0.04]


def test_a_column_that_may_be_the_z_can_be_passed_over(tmp_path):
    (path := tmp_path / "sensors.csv").write_text("channel,x_mm,y_mm,Cable (m)\n1,10,20,3\n")
    with pytest.raises(AecliError, match="--column z=4"):
        read_sensors(path, GeometrySettings(plane_mm=(0, 0, 1, 5)))
    flags = GeometrySettings(plane_mm=(0, 0, 1, 5), column={"z": ""})
    assert read_sensors(path, flags)["z_m"].tolist() == [0.005]
