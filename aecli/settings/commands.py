"""The commands, and the class that holds each one's settings."""

import pkgutil

from aecli.settings.base import Settings

_SETTINGS = {
    "acquire": "acquire:AcquireSettings",
    "detect-hits": "detect_hits:DetectSettings",
    "label": "label:LabelSettings",
    "extract": "extract:ExtractSettings",
    "select": "select:SelectSettings",
    "train-svm": "train_svm:SvmSettings",
    "train-mlp": "train_mlp:MlpSettings",
    "train-cnn": "train_cnn:CnnSettings",
    "evaluate": "evaluate:EvaluateSettings",
}

CHAIN = tuple(_SETTINGS)


def settings_class(command: str) -> type[Settings]:
    """The settings of a command of the chain."""
    kind: type[Settings] = pkgutil.resolve_name(f"aecli.settings.{_SETTINGS[command]}")
    return kind
