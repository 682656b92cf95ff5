"""Acoustic emission from raw signal to scored models.

Each command is a function here, and each function's settings a class: see docs/python-api.md.
They are imported on first use, so that the command line starts quickly.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

_NAMES_BY_MODULE = {
    "errors": "AecliError UsageError",
    "settings.acquire": "AcquireSettings",
    "settings.config": "load_settings",
    "settings.detect_hits": "DetectSettings",
    "settings.evaluate": "EvaluateSettings PredictSettings",
    "settings.extract": "ExtractSettings",
    "settings.label": "LabelSettings",
    "settings.plot": "PlotSettings",
    "settings.select": "SelectSettings",
    "settings.simulate": "SimulateSettings",
    "settings.study": "InitSettings StudySettings",
    "settings.train_cnn": "CnnSettings",
    "settings.train_mlp": "MlpSettings",
    "settings.train_svm": "SvmSettings",
    "steps.acquire": "acquire",
    "steps.detect_hits": "detect_hits",
    "steps.evaluate": "evaluate",
    "steps.export": "export",
    "steps.extract": "extract",
    "steps.info": "info",
    "steps.init": "init",
    "steps.label": "label",
    "steps.plan": "plan",
    "steps.plot": "plot",
    "steps.predict": "predict",
    "steps.record": "record",
    "steps.report": "write_report",
    "steps.select": "select",
    "steps.simulate": "simulate",
    "steps.train": "train_cnn train_mlp train_svm",
    "store.hits": "HitsFile",
    "store.recording": "RecordingFile",
}
_MODULE_OF = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names.split()}

__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'aecli' has no attribute '{name}'")
    return getattr(importlib.import_module(f"aecli.{_MODULE_OF[name]}"), name)
