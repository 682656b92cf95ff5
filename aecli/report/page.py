"""The HTML report: one file, with no script and nothing to fetch."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import jinja2

from aecli import __version__, progress
from aecli.errors import listing
from aecli.records.learning import Evaluation, Evaluations, Scores
from aecli.records.tables import Table
from aecli.report import answer
from aecli.report.evaluation import FIGURES
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.scores import BASELINE_NAMES, draw_scores
from aecli.report.style import PAGE_WIDTH_IN, rendered
from aecli.store.history import History, Step

_DPI = 200  # of the dense layers; all else is drawn as vectors


@dataclass
class _Image:
    address: str
    wide: bool
    models: list[Evaluation] = field(default_factory=list)


def render_report(evaluations: Evaluations, history: History, simulated: bool) -> str:
    """The page for one evaluated model, or for several side by side."""
    tests = answer.by_test(answer.named_apart(evaluations.models))
    models = [model for rivals in tests for model in rivals]
    kinds = progress.track(FIGURES, "Drawing the report", len(FIGURES))
    commands: dict[str, list[Step]] = {}
    for step in history:
        commands.setdefault(step.command, []).append(step)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aecli.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"score": _score, "rows": _rows, "listing": listing, "pairs": _pairs}
    return environment.get_template("report.html").render(
        models=models,
        simulated=simulated,
        answer=answer,
        tests=tests,
        baselines=_baselines,
        summary=_image(draw_scores(models)),
        images={kind: _images(kind, models) for kind in kinds},
        commands=commands,
        version=__version__,
    )


def _baselines(rivals: Sequence[Evaluation]) -> list[tuple[str, Scores]]:
    """The baselines of the models of one test, each different one once."""
    distinct = {
        (name, scores.confusion.tobytes()): (BASELINE_NAMES[name], scores)
        for model in rivals
        for name, scores in model.baselines.items()
    }
    return list(distinct.values())


def _image(picture: Picture) -> _Image:
    svg = base64.b64encode(rendered(picture.figure, "svg", _DPI)).decode()
    wide = picture.figure.get_figwidth() > PAGE_WIDTH_IN / 2
    return _Image(f"data:image/svg+xml;base64,{svg}", wide)


def _images(kind: str, models: Sequence[Evaluation]) -> list[_Image]:
    """A figure of each model that it applies to. Models with the same figure share it."""
    images: dict[str, _Image] = {}
    for model in models:
        try:
            image = _image(FIGURES[kind](model))
        except NothingToDraw:
            continue
        images.setdefault(image.address, image).models.append(model)
    return list(images.values())


def _score(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.2f}".replace("-", "−")


def _rows(table: Table) -> list[dict[str, Any]]:
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


def _pairs(values: dict[str, Any], between: str = " = ") -> str:
    given = {name: value for name, value in values.items() if value not in (None, {}, [])}
    return "; ".join(f"{name}{between}{value}" for name, value in given.items())
