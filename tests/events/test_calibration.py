import numpy as np
import pytest

from aecli.errors import AecliError
from aecli.events.calibration import calibrate_array
from aecli.simulation.core import SENSORS
from tests.events.cores import geometry, surface_sources, table, travel_s

SOURCES = surface_sources(20)


def calibrated(times_s, sensors=SENSORS, sources=SOURCES):
    return calibrate_array(times_s, table(sources, "event"), geometry(sensors))


def test_plain_rock_gets_one_velocity_and_nothing_more():
    calibration = calibrated(travel_s(SOURCES, scatter_s=0.1e-6, late_share=0.05))
    assert calibration.models["used"].tolist() == [True, False, False, False]
    assert calibration.velocities_m_s == pytest.approx(4500, rel=0.01)
    assert not calibration.problems and not calibration.sensors["delay_s"].any()


def test_delays_and_anisotropy_are_found():
    delays_s = np.linspace(-0.7e-6, 0.7e-6, 8)
    times_s = travel_s(SOURCES, velocity=np.array([4200, 4200, 4900]), scatter_s=0.05e-6)
    calibration = calibrated(times_s + delays_s)
    assert calibration.velocities_m_s == pytest.approx([4200, 4200, 4900], rel=0.01)
    np.testing.assert_allclose(calibration.sensors["delay_s"], delays_s, atol=0.06e-6)
    errors_m = calibration.models["error_m"]
    assert errors_m[calibration.models["used"]] < 0.001 < errors_m[0] / 3


@pytest.mark.parametrize("fault", ["swapped", "misplaced", "dead", "noisy", "delayed"])
def test_a_faulty_sensor_is_named_and_does_no_harm(fault):
    times_s, sensors = travel_s(SOURCES, scatter_s=0.1e-6), SENSORS.copy()
    expected = ["sound"] * 8
    expected[3] = "dead" if fault == "noisy" else fault
    if fault == "swapped":
        times_s[:, [3, 5]], expected[5] = times_s[:, [5, 3]], fault
    elif fault == "misplaced":
        sensors[3, 2] += 0.01
    else:
        noise_s = np.random.default_rng(0).uniform(0, 20e-6, 20)
        times_s[:, 3] += {"dead": np.nan, "noisy": noise_s, "delayed": 4e-6}[fault]
    calibration = calibrated(times_s, sensors)
    assert calibration.sensors["verdict"].tolist() == expected
    assert calibration.velocities_m_s == pytest.approx(4500, rel=0.015)
    assert np.nanmedian(calibration.sources["miss_m"]) < 0.0012


@pytest.mark.parametrize(
    ("sources", "message"),
    [(SOURCES[::-1], "numbers match"), (SOURCES / 1e3, "mm apart"), (SOURCES[:2], "at least 3")],
)
def test_sources_that_do_not_belong_to_the_picks_are_refused(sources, message):
    with pytest.raises(AecliError, match=message):
        calibrated(travel_s(SOURCES)[: len(sources)], sources=sources)
