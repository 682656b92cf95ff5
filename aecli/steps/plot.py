"""Any aecli file to a figure, and to that figure's numbers."""

import logging
from collections.abc import Sequence
from pathlib import Path

from aecli.collection.hits import Inputs, as_paths
from aecli.errors import AecliError, FileName, UsageError, concerning, listing
from aecli.report.kinds import FIGURES
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.style import add_title, image_format, save_figure
from aecli.settings.plot import PlotSettings
from aecli.store.atomic import check_output
from aecli.store.csv_export import write_csv
from aecli.store.files import Kind, StoredFile

log = logging.getLogger(__name__)


def plot(inputs: Inputs, output: FileName, settings: PlotSettings = PlotSettings()) -> str:
    """Draw `inputs` as PNG, SVG or PDF, by the ending of `output`, and return the figure's kind.

    The kind is `settings.kind`, or else the natural one for the file. Several hits or features
    files are drawn together. An `output` that ends in .csv gets the figure's numbers instead;
    `settings.csv` gets them as well. docs/figures.md describes each kind.
    """
    paths = as_paths(inputs)
    if not paths:
        raise UsageError("there is nothing to draw", "Give a file")
    numbers_only = Path(output).suffix.lower() == ".csv"
    if not numbers_only:
        image_format(output)
    for path in filter(None, (output, settings.csv)):
        check_output(path, [*paths, settings.hits])
    if settings.csv and settings.csv.resolve() == Path(output).resolve():
        raise UsageError("is both the output and --csv", "Give them different names", output)

    file_kind, simulated = _inspect(paths)
    if settings.hits and file_kind != "recording":
        log.info(
            f"--hits is not used: it marks hits on a recording, and this is a {file_kind} file."
        )
    with concerning(*paths):
        kind, picture = _draw(paths, file_kind, settings)
    if numbers_only:
        write_csv(output, [picture.numbers])
    else:
        natural = ", ".join(filter(None, (picture.subject, "simulated data" * simulated)))
        title = natural[:1].upper() + natural[1:] if settings.title is None else settings.title
        add_title(picture.figure, title)
        save_figure(picture.figure, output, settings.dpi)
    if settings.csv:
        write_csv(settings.csv, [picture.numbers])
    return kind


def _inspect(paths: Sequence[Path]) -> tuple[Kind, bool]:
    """The files' kind, which is that of the first, and whether any is simulated."""
    kinds: list[Kind] = []
    simulated = False
    for path in paths:
        with StoredFile(path, *kinds[:1]) as file:
            kinds.append(file.kind)
            simulated |= file.simulated
    return kinds[0], simulated


def _draw(paths: Sequence[Path], file_kind: Kind, settings: PlotSettings) -> tuple[str, Picture]:
    """The figure asked for, or else the first of the file's figures that applies."""
    figures = FIGURES[file_kind]
    if asked := settings.kind or ("hit" if settings.hit else None):
        if asked not in figures:
            finding = f"holds {file_kind} data, which has no figure of kind '{asked}'"
            raise AecliError(finding, f"Choose --kind from {listing(figures)}")
        return asked, figures[asked](paths, settings)
    refusals = []
    for kind, draw in figures.items():
        try:
            return kind, draw(paths, settings)
        except NothingToDraw as refusal:
            refusals.append(refusal)
    raise refusals[0]
