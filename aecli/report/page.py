"""HTML pages, each one file with nothing to fetch, and the report on evaluated models."""

import base64
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from aecli import __version__, limits, progress
from aecli.errors import listing
from aecli.records.learning import Evaluation, Evaluations, spelt
from aecli.report import answer
from aecli.report.evaluation import OF_ONE_MODEL, draw_scores
from aecli.report.layout import PAGE_WIDTH_IN
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.style import rendered, shown, styled
from aecli.settings.commands import MODELS
from aecli.store.history import History, Step
from aecli.store.kinds import rows_of

_DPI = 200  # of the dense layers; all else is drawn as vectors


@dataclass(frozen=True)
class Image:
    """A figure as a page embeds it."""

    address: str  # a data URI
    wide: bool  # too wide to stand beside another


def embedded(picture: Picture) -> Image:
    svg = base64.b64encode(rendered(picture.figure, "svg", _DPI)).decode()
    wide = bool(picture.figure.get_figwidth() > PAGE_WIDTH_IN / 2)
    return Image(f"data:image/svg+xml;base64,{svg}", wide)


def render_page(
    template: str,
    *,
    title: str,
    history: History,
    simulated: bool,
    left_out: Mapping[str, str] | None = None,
    **content: Any,
) -> str:
    """Fill in a template that extends `base.html`. All text in `content` is escaped.

    `left_out` has the reason for each specimen of the study that the page lacks.
    """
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
    environment.filters["shown"] = lambda text: shown(text, limits.CELL_CHARACTERS)
    environment.filters |= {"score": _score, "rows": rows_of, "listing": listing, "pairs": _pairs}
    return environment.get_template(template).render(
        title=title,
        simulated=simulated,
        left_out=left_out,
        commands=commands,
        version=__version__,
        **content,
    )


def _score(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.2f}".replace("-", "−")


def _pairs(values: dict[str, Any], between: str = " = ") -> str:
    given = {name: value for name, value in values.items() if value not in (None, {}, [])}
    return "; ".join(f"{name}{between}{value}" for name, value in given.items())


@styled()
def render_report(
    evaluations: Evaluations,
    history: History,
    simulated: bool,
    left_out: Mapping[str, str] | None = None,
) -> str:
    """The page for one evaluated model, or for several side by side."""
    tests = answer.by_test(answer.named_apart(evaluations.models))
    models = [model for test in tests for model in test]
    kinds = progress.track(OF_ONE_MODEL, "Drawing the report", len(OF_ONE_MODEL))
    targets = ", ".join(dict.fromkeys(model.target for model in models))
    return render_page(
        "report.html",
        title=f"Predicting {targets} from acoustic emission",
        history=history,
        simulated=simulated,
        left_out=left_out,
        models=models,
        reads_waveforms=any(m.kind in MODELS and MODELS[m.kind].reads == "hits" for m in models),
        answer=answer,
        spelt=lambda score, value: spelt(score, value).replace("-", "−"),
        tests=tests,
        baselines=answer.baselines_of,
        summary=embedded(draw_scores(models)),
        images={kind: _images(kind, models) for kind in kinds},
    )


def _images(kind: str, models: Sequence[Evaluation]) -> dict[Image, list[Evaluation]]:
    """A figure of each model that it applies to. Models with the same figure share it."""
    images: dict[Image, list[Evaluation]] = {}
    for model in models:
        try:
            images.setdefault(embedded(OF_ONE_MODEL[kind](model)), []).append(model)
        except NothingToDraw:
            continue
    return images
