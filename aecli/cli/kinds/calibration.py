"""Printing a calibration."""

import math

from aecli.cli.terminal import say, show_facts, show_table
from aecli.records.location import Calibration
from aecli.records.tables import row_count
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_calibration(stored.record(Calibration))


def show_calibration(calibration: Calibration) -> None:
    models, sensors = calibration.models, calibration.sensors
    velocities = dict.fromkeys(f"{value:,.0f}" for value in calibration.velocities_m_s)
    error_mm = models["error_m"][models["used"]][0] * 1e3
    error = f"{error_mm:.2g} mm (median)" if math.isfinite(error_mm) else "none: most have no place"
    show_facts(
        [
            ("Known sources", row_count(calibration.sources)),
            ("Model", models["model"][models["used"]][0]),
            ("Velocity", f"{' / '.join(velocities)} m/s"),
            ("Cross-validated error", error),
        ]
    )
    say()
    show_table(
        {
            "model": models["model"],
            "residual_us": (models["residual_s"] * 1e6).round(2),
            "error_mm": (models["error_m"] * 1e3).round(1),
            "used": models["used"],
        }
    )
    say()
    show_table(
        {
            "channel": sensors["channel"],
            "picks": sensors["picks"],
            "delay_us": (sensors["delay_s"] * 1e6).round(2) + 0.0,
            "residual_us": (sensors["residual_s"] * 1e6).round(2),
            "verdict": sensors["verdict"],
        }
    )
