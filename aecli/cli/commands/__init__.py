"""The table of commands, from which the command line is generated.

Most commands pass their inputs, output and settings to their step and print what it returns. The
others have a function of their own. These functions are in this package's modules, which are
imported only when a command runs. A command's flags and help come from its settings class.
"""

import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click

import aecli
from aecli.cli.options import FromLeast, instead
from aecli.settings.commands import MODELS

_PATH = click.Path(path_type=Path)


@dataclass(frozen=True)
class Command:
    parameters: Sequence[click.Parameter]  # its arguments, and the flags that are not settings
    run: Callable[..., None]  # takes the parameters by name, and `settings` if there are any
    help: str | None = None  # for a command without settings
    takes_config: bool = False  # `run` also gets the `config` file
    borrows: Sequence[str] = ()  # the commands whose flags `run` also gets, as `flags`
    without: Sequence[str] = ()  # the borrowed or general flags that it could never use


def step(name: str) -> Any:
    """The function `aecli.NAME`, without the wrapper that takes settings as keywords."""
    return inspect.unwrap(getattr(aecli, name))


def _function(name: str, *first: str) -> Callable[..., None]:
    """The function `MODULE:NAME` of this package, imported when it is called."""
    return lambda *rest, **given: pkgutil.resolve_name(f"{__name__}.{name}")(*first, *rest, **given)


def _generated(name: str, inputs: click.Argument, printer: str) -> Command:
    """A command that runs the step `name`, and passes its result to the function `printer`."""

    def run(output: Path, settings: object, **given: Any) -> None:
        _function(printer)(step(name)(*given.values(), output, settings), output, settings)

    return Command([inputs, _OUTPUT], run)


def _one(name: str, help: str, metavar: str | None = None, kind: Any = _PATH) -> click.Argument:
    return click.Argument([name], type=kind, help=help, metavar=metavar)


def _several(help: str, metavar: str = "IN.h5...", kind: Any = _PATH) -> click.Argument:
    return click.Argument(
        ["inputs"], type=kind, help=help, metavar=metavar, nargs=-1, required=True
    )


def _file(help: str) -> click.Argument:
    return _one("file", help, "IN.h5")


def _switch(*names: str, help: str, action: str | None = None) -> click.Option:
    """A flag that is not a setting. If it has an `action`, that runs instead of the command."""
    return click.Option(
        names, is_flag=True, help=help, **instead(_function(action)) if action else {}
    )


_OUTPUT = click.Option(["--output", "-o"], type=_PATH, required=True, help="The file to write.")

_ACQUIRE = Command(
    [
        _several("Files, a folder of them, or a serial port.", "SOURCE...", str),
        _OUTPUT,
        _switch("--list-ports", help="Show the serial ports.", action="hits:list_ports"),
    ],
    _function("hits:run_acquire"),
)
_INFO = Command(
    [
        _file("Any file that aecli wrote."),
        _switch("--json", "as_json", help="Print JSON, in SI units."),
    ],
    _function("info:run_info"),
    help="""Show a file's contents, history and what looks wrong.

    \b
    Example:
      aecli info core7.h5
      aecli info scores.h5 --json
    """,
)
_EVALUATE = Command(
    [
        _one("model", "The model to score."),
        _several("Labelled features (hits for a CNN), and any further models."),
        _OUTPUT,
    ],
    _function("models:run_evaluate"),
)
_PREDICT = Command(
    [
        _one("model", "The model to apply."),
        _several("Features, hits, or anything that acquire reads.", "INPUTS..."),
        _OUTPUT,
    ],
    _function("models:run_predict"),
    takes_config=True,
    borrows=["acquire"],
    without=[
        *("protocol", "duration_s", "baud_rate", "silence_s", "continuous", "threshold_db"),
        *("hdt_us", "post_duration_us", "highpass_hz", "lowpass_hz"),
    ],
)
_MONITOR = Command(
    [
        _one("source", "A serial port, a file that is still being written, or any file.", kind=str),
        _OUTPUT,
    ],
    _function("monitor:run_monitor"),
    takes_config=True,
    borrows=["acquire", "detect-hits", "filter", "extract"],
    without=["recode"],
)
_PLAN = Command(
    [
        click.Option(
            ["--output", "-o"], type=_PATH, required=True, help="The folder for the plan."
        ),
        _switch("--quiet", help="Do not say what was planned."),
        _switch(
            "--find-rules",
            help="Only print the path of the file that a study's Makefile includes.",
            action="studies:find_rules",
        ),
    ],
    _function("studies:run_plan"),
    takes_config=True,
)
_RUN = Command(
    [
        _one("plan", "The folder that plan wrote."),
        click.Argument(
            ["goals"],
            nargs=-1,
            help="all (the default), summary, view, clusters, labelled, features, events, or a "
            "specimen's number.",
        ),
        click.Option(
            ["--jobs", "-j"],
            type=FromLeast(0),
            default=1,
            help="Jobs at once: 1 by default, and 0 for one on each CPU.",
        ),
        click.Option(
            ["--job"], help="Run only this job, such as label/S1, even if it is up to date."
        ),
    ],
    _function("studies:run_jobs"),
    without=["config"],  # the plan names it
    help="""Run the outdated jobs of a study's plan. make and Snakemake call this for you.

    It tries every specimen, prints a line for each, and ends with a list of the problems. The
    jobs' own messages go to the folder logs beside the plan.

    \b
    Example:
      aecli run results/plan features --jobs 4
    """,
)

BY_JOB = {
    "From the signal to features": {
        "acquire": _ACQUIRE,
        "detect-hits": _generated(
            "detect_hits", _file("A recording or hits, from acquire."), "hits:show_detected"
        ),
        "label": _generated("label", _file("Hits, features or events."), "hits:show_labelled"),
        "filter": _generated("filter", _file("Hits, features or events."), "hits:show_filtered"),
        "extract": _generated("extract", _file("Hits or events."), "hits:show_extracted"),
    },
    "Location": {
        "pick": _generated("pick", _file("Hits with waveforms."), "events:show_picked"),
        "calibrate": _generated(
            "calibrate", _file("Hits of the known sources."), "events:show_calibrated"
        ),
        "locate": _generated("locate", _file("Hits, picked or not."), "events:show_located"),
        "moment-tensors": _generated(
            "moment_tensors", _file("The output of locate."), "events:show_tensors"
        ),
    },
    "Tables and figures": {
        "summarize": _generated(
            "summarize", _several("Hits, features or events."), "summary:show_summarized"
        ),
        "plot": _generated(
            "plot",
            _several("Any aecli file, or several of hits, features, events or evaluations."),
            "summary:show_plotted",
        ),
        "view": _generated("view", _several("Hits, features or events."), "summary:show_viewed"),
        "export": _generated(
            "export", _file("Any file that aecli wrote, except a model."), "summary:show_exported"
        ),
        "info": _INFO,
    },
    "Models": {
        "select": Command(
            [_several("Labelled features."), _OUTPUT], _function("models:run_select")
        ),
        **{
            f"train-{kind}": Command(
                [_several(f"Labelled {entry.reads}."), _OUTPUT], _function("models:run_train", kind)
            )
            for kind, entry in MODELS.items()
        },
        "evaluate": _EVALUATE,
        "report": _generated(
            "write_report", _several("Outputs of evaluate."), "models:show_reported"
        ),
        "predict": _PREDICT,
        "cluster": _generated(
            "cluster",
            _several("Features or hits. With both, the hits supply the waveforms."),
            "models:show_clustered",
        ),
    },
    "While the test runs": {"monitor": _MONITOR},
    "Whole studies": {
        "init": Command(
            [_one("folder", "The study's folder. It is made if need be.")],
            _function("studies:run_init"),
        ),
        "plan": _PLAN,
        "run": _RUN,
    },
    "Simulation": {
        "simulate": Command(
            [_one("folder", "A new folder for the study.")], _function("studies:run_simulate")
        ),
        "simulate-device": Command([], _function("studies:run_device")),
    },
}
COMMANDS = {name: command for job in BY_JOB.values() for name, command in job.items()}
