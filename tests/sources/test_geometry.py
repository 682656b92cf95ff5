import numpy as np
import pandas as pd
import pytest

from aecli.errors import AecliError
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
    velocities = read_velocities(saved("Time (min),axial_km_s,Radial (mm/µs)\n2,6.5,5.5\n"))
    assert [values[0] for values in velocities.values()] == [120, 6500, 5500]


@pytest.mark.parametrize(
    "read, text, message",
    [
        (read_sensors, "channel,x_mm,y_mm\n1,2,3\n", "no column for the z.*channel,x_mm,y_mm,z_mm"),
        (read_sensors, "channel,x,y,z\n1,2,3,4\n", "'x' has no unit.*channel,x_mm"),
        (read_sensors, "channel,x_mm,y_mm,z_mm\n1,2,,4\n", "line 2 has no value under 'y_mm'"),
        (read_sensors, "channel,x_mm,y_mm,z_mm\n1.5,2,3,4\n", "not a whole number"),
        (read_known_sources, "event,x_mm,y_mm,z_mm\n2,0,0,0\n1,0,0,0\n2,1,1,1\n", "2 and line 4"),
        (read_velocities, "time_s,axial_m_s,radial_m_s\n0,6000,0\n", "not above 0"),
    ],
)
def test_bad_tables(saved, read, text, message):
    with pytest.raises(AecliError, match=message):
        read(saved(text))
