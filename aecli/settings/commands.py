"""The commands: the job that each belongs to, and the class that holds its settings."""

import aecli
from aecli.settings.base import Settings
from aecli.settings.models import MODELS

# A command with no class here is no step of a study, and has no table in the config of `init`.
COMMANDS_BY_JOB: dict[str, dict[str, str | None]] = {
    "From the signal to features": {
        "acquire": "AcquireSettings",
        "detect-hits": "DetectSettings",
        "label": "LabelSettings",
        "filter": "FilterSettings",
        "extract": "ExtractSettings",
    },
    "Location": {
        "pick": None,
        "calibrate": None,
        "locate": "LocateSettings",
        "moment-tensors": "TensorSettings",
    },
    "Tables and figures": {
        "summarize": "SummarizeSettings",
        "plot": None,
        "view": None,
        "export": None,
        "info": None,
    },
    "Models": {
        "select": "SelectSettings",
        **{f"train-{kind}": entry.settings.__name__ for kind, entry in MODELS.items()},
        "evaluate": "EvaluateSettings",
        "report": None,
        "predict": None,
        "cluster": "ClusterSettings",
    },
    "While the test runs": {
        "monitor": None,
    },
    "Whole studies": {
        "init": None,
        "plan": None,
        "run": None,
    },
    "Simulation": {
        "simulate": None,
        "simulate-device": None,
    },
}

_CLASS_OF = {name: kind for job in COMMANDS_BY_JOB.values() for name, kind in job.items()}

COMMANDS = tuple(_CLASS_OF)
CHAIN = tuple(name for name in COMMANDS if _CLASS_OF[name])
OF_A_SPECIMEN = ("acquire", "detect-hits", "label", "filter", "extract", "locate", "moment-tensors")
TABLE_OF = {name: name for name in COMMANDS} | {"plan": "study"}


def module_name(command: str) -> str:
    """The name of a command's module, in `settings` and in `cli.commands`."""
    return command.replace("-", "_")


def settings_class(command: str) -> type[Settings]:
    """The settings of a step of a study."""
    kind: type[Settings] = getattr(aecli, str(_CLASS_OF[command]))
    return kind
