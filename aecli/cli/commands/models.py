"""`select`, `train-*`, `evaluate`, `report`, `predict` and `cluster` on the command line."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from aecli.cli.commands import step
from aecli.cli.learning import (
    show_choice,
    show_evaluations,
    show_model,
    show_predictions,
    show_selection,
    show_side_by_side,
)
from aecli.cli.terminal import say, show_facts, show_table
from aecli.records.learning import Evaluations
from aecli.settings.acquire import AcquireSettings
from aecli.settings.base import Settings
from aecli.settings.config import load_settings
from aecli.settings.learning import LearningSettings
from aecli.store.files import StoredFile, kind_of

if TYPE_CHECKING:
    from aecli.steps.modelling.cluster import Clustered

_STABLE = 0.8  # the share of a left-out specimen's hits that each cluster must keep


def run_select(inputs: list[Path], output: Path, settings: Settings) -> None:
    from aecli.learning.selection.methods import NothingSelectedError

    try:
        show_selection(step("select")(inputs, output, settings))
    except NothingSelectedError as error:
        show_choice(error.choice)
        raise


def run_train(kind: str, inputs: list[Path], output: Path, settings: LearningSettings) -> None:
    from aecli.steps.modelling.train import train

    show_model(train(kind, inputs, output, settings))


def run_evaluate(model: Path, inputs: list[Path], output: Path, settings: Settings) -> None:
    further = [path for path in inputs if kind_of(path) == "model"]
    data = [path for path in inputs if path not in further]
    evaluations = step("evaluate")([model, *further], data, output, settings)
    with StoredFile(output) as stored:
        show_evaluations(evaluations, stored.simulated)


def show_reported(evaluations: Evaluations, output: Path, settings: Settings) -> None:
    show_side_by_side(evaluations)


def run_predict(
    model: Path,
    inputs: list[Path],
    output: Path,
    settings: Settings,
    config: Path | None,
    flags: dict[str, Any],
) -> None:
    acquire = load_settings(AcquireSettings, "acquire", config, **flags)
    show_predictions(step("predict")(model, inputs, output, settings, acquire=acquire))
    with StoredFile(output) as stored:
        if stored.simulated:
            say("The model or the data is simulated: these verdicts say nothing about rock.")


def show_clustered(result: "Clustered", output: Path, settings: Settings) -> None:
    show_table(result.trials, "Numbers of clusters tried")
    say()
    show_table(result.clusters)
    say()
    count, stabilities = len(result.clusters["cluster"]), result.clusters["stability"]
    if result.distinct:
        structure = f"{count} clusters stand apart"
        if "the threshold" in result.clusters["artefact_of"]:
            structure += (
                ", but some hits differ only in that they barely cross the threshold. "
                "To leave them out, first run aecli filter --keep 'counts > 2'"
            )
    elif count == 1:
        structure = "no real structure: the hits form one cloud. --clusters K divides it anyway"
    else:
        structure = f"no real structure at {count} clusters: some are parts of one cloud"
    if (least := stabilities.min()) >= 0:
        stable = "stable" if least >= _STABLE else "not stable"
        across = f"{stable}: each cluster keeps {least:.0%} or more of a left-out specimen's hits"
    else:
        across = "stability needs two clusters and two specimens"
    show_facts(
        [
            ("Features", len(result.features)),
            ("Structure", structure),
            ("Across specimens", across),
            ("Written", str(output)),
        ]
    )
