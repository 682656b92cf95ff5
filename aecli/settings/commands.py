"""Each command's settings class, which is imported only when it is asked for."""

import pkgutil
from typing import Any, Literal, NamedTuple

from aecli.settings.base import Settings


class ModelKind(NamedTuple):
    reads: Literal["features", "hits"]  # the kind of file: its features, or its hits' waveforms
    settings: str  # its class, as MODULE:NAME in this package
    module: str  # in aecli.learning.models, with `fit` and `load`


# A line here gives a kind of model its `train-*` command and its place in a study.
MODELS = {
    "svm": ModelKind("features", "models:SvmSettings", "svm"),
    "mlp": ModelKind("features", "models:MlpSettings", "neural.mlp"),
    "cnn": ModelKind("hits", "models:CnnSettings", "neural.cnn"),
}
# The steps of a study. Each has a table in the config that `init` writes.
CHAIN = {
    "acquire": "acquire:AcquireSettings",
    "detect-hits": "detect_hits:DetectSettings",
    "label": "label:LabelSettings",
    "filter": "hits:FilterSettings",
    "extract": "hits:ExtractSettings",
    "locate": "location:LocateSettings",
    "moment-tensors": "location:TensorSettings",
    "summarize": "results:SummarizeSettings",
    "select": "learning:SelectSettings",
    **{f"train-{kind}": entry.settings for kind, entry in MODELS.items()},
    "evaluate": "evaluate:EvaluateSettings",
    "cluster": "learning:ClusterSettings",
}
COMMANDS = CHAIN | {
    "pick": "location:PickSettings",
    "calibrate": "location:CalibrateSettings",
    "plot": "plot:PlotSettings",
    "view": "results:ViewSettings",
    "export": "results:ExportSettings",
    "report": "study:ReportSettings",
    "predict": "evaluate:PredictSettings",
    "monitor": "monitor:MonitorSettings",
    "init": "study:InitSettings",
    "plan": "study:StudySettings",
    "simulate": "simulate:SimulateSettings",
    "simulate-device": "simulate:SimulateDeviceSettings",
    "info": "base:Settings",
    "run": "base:Settings",
}
OF_A_SPECIMEN = ("acquire", "detect-hits", "label", "filter", "extract", "locate", "moment-tensors")
TABLE_OF = {name: name for name in COMMANDS} | {"plan": "study"}  # in a config


def settings_class(command: str) -> type[Settings]:
    kind: type[Settings] = pkgutil.resolve_name(f"aecli.settings.{COMMANDS[command]}")
    return kind


def model_settings(kind: str) -> Any:
    """The settings class of a kind of model."""
    return settings_class(f"train-{kind}")
