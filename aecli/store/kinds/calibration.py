"""A calibration: the slowness, each sensor's delay and verdict, and how well they locate."""

import numpy as np

from aecli.records.location import Calibration, places
from aecli.records.tables import Table, row_count
from aecli.store.kinds import TEXT, Checks, Facts, Kind, is_finite, is_table, rows_of


def check_sensors(sensors: Table) -> bool:
    whole = is_table(sensors, channel="iu", x_m="f", y_m="f", z_m="f")
    return whole and row_count(sensors) > 1 and is_finite(places(sensors), row_count(sensors), 3)


def _check(calibration: Calibration) -> Checks:
    slowness, sensors = calibration.slowness_s_per_m, calibration.sensors
    yield "slowness", is_finite(slowness, 3, 3) and bool(np.linalg.eigvalsh(slowness).min() > 0)
    own = is_table(sensors, delay_s="f", verdict=TEXT, finding=TEXT, place_of="iu")
    own = own and is_table(sensors, residual_s="f", picks="iu")
    yield "sensors", own and check_sensors(sensors)
    yield "place_of", np.array_equal(np.unique(sensors["place_of"]), sensors["channel"])
    yield "delay_s", is_finite(sensors["delay_s"], row_count(sensors))
    models = calibration.models
    whole = is_table(models, model=TEXT, residual_s="f", error_m="f", used="b")
    yield "models", whole and bool(models["used"].any())
    yield "sources", is_table(calibration.sources, event="iu", miss_m="f", error_m="f")
    yield "errors", calibration.pick_error_s >= 0 and calibration.radius_factor >= 1


def _facts(calibration: Calibration) -> Facts:
    models, sensors = calibration.models, calibration.sensors
    velocities_m_s = calibration.velocities_m_s
    return {
        "model": str(models["model"][models["used"]][0]),
        "velocity_m_s": float(velocities_m_s.mean()),
        "principal_velocities_m_s": velocities_m_s.round(1).tolist(),
        "sources": row_count(calibration.sources),
        "cross_validated_error_m": float(models["error_m"][models["used"]][0]),
        "pick_error_s": calibration.pick_error_s,
        "radius_factor": calibration.radius_factor,
        "models": rows_of(models),
        "sensors": rows_of(sensors),
        "problems": calibration.problems,
    }


def _named_tables(calibration: Calibration) -> dict[str, Table]:
    return {"models": calibration.models, "sources": calibration.sources}


KIND = Kind(
    content=Calibration,
    facts=_facts,
    tables=lambda calibration: [calibration.sensors],
    named_tables=_named_tables,
    checks={Calibration: _check},
)
