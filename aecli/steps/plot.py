"""Any aecli file to a figure, and to that figure's numbers."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from aecli.analysis.b_value import NoBValue
from aecli.collection.hits import Inputs, as_paths
from aecli.errors import AecliError, FileName, UsageError, concerning, listing, suggestion
from aecli.report.kinds import FIGURES
from aecli.report.layout import add_title, of_width
from aecli.report.picture import FINISHING, NothingToDraw, Picture, finish
from aecli.report.style import image_format, rendered, styled
from aecli.settings.plot import PlotSettings
from aecli.store.atomic import check_output, replacing
from aecli.store.files import StoredFile
from aecli.store.table_export import write_csv

_OF_EVERY_FIGURE = {"kind", "csv", "dpi", "title", "width_mm", *FINISHING}


def plot(inputs: Inputs, output: FileName, settings: PlotSettings = PlotSettings()) -> str:
    """Draw `inputs` as PNG, SVG or PDF, by the ending of `output`, and return the figure's kind.

    The kind is `settings.kind`, or else the default one for the file. Several files of hits,
    features or events are drawn together. An `output` that ends in .csv gets the figure's numbers
    instead; `settings.csv` gets them as well. docs/figures.md describes the kinds.
    """
    paths = as_paths(inputs)
    format = "csv" if Path(output).suffix.lower() == ".csv" else image_format(output)
    check_output(output, [*paths, settings.hits])
    if settings.csv and settings.csv.resolve() == Path(output).resolve():
        raise UsageError("is both the output and --csv", "Give them different names", output)

    kind, picture = _titled(paths, settings)
    if format == "csv":
        write_csv(output, [picture.numbers])
    else:
        content = rendered(picture.figure, format)
        with replacing(output) as partial:
            partial.write_bytes(content)
    if settings.csv:
        write_csv(settings.csv, [picture.numbers])
    return kind


def figure(inputs: Inputs, settings: PlotSettings = PlotSettings()) -> Figure:
    """The Matplotlib figure that `plot` saves, to show in a notebook or to change first."""
    picture = _titled(as_paths(inputs), settings)[1]
    if settings.csv:
        write_csv(settings.csv, [picture.numbers])
    return picture.figure


def _titled(paths: Sequence[Path], settings: PlotSettings) -> tuple[str, Picture]:
    if not paths:
        raise UsageError("there is nothing to draw", "Give a file")
    if settings.csv:
        check_output(settings.csv, [*paths, settings.hits])
    file_kind, simulated = _inspect(paths)
    with concerning(*paths), styled(), of_width(settings.width_mm):
        kind, picture = _draw(paths, file_kind, settings)
    title = picture.title(simulated) if settings.title is None else settings.title
    add_title(picture.figure, title)
    with styled():
        finish(picture, settings)
    picture.figure.print_dpi = settings.dpi  # type: ignore[attr-defined]
    return kind, picture


def _inspect(paths: Sequence[Path]) -> tuple[str, bool]:
    """The files' kind, which is that of the first, and whether any is simulated."""
    kinds: list[str] = []
    simulated = False
    for path in paths:
        with StoredFile(path, *kinds[:1]) as file:
            kinds.append(file.kind)
            simulated |= file.simulated
    return kinds[0], simulated


def _draw(paths: Sequence[Path], file_kind: str, settings: PlotSettings) -> tuple[str, Picture]:
    """Draw the first kind of figure that fits both the flags and the data."""
    refusals = {}
    for kind in _kinds_meant(file_kind, settings):
        drawing = FIGURES[file_kind][kind]
        unused = settings.changed().keys() - _OF_EVERY_FIGURE - set(drawing.options)
        for name in sorted(unused):
            settings.refuse(name, f"for --kind {kind}")
        try:
            return kind, drawing.draw(paths, settings.without(unused))
        except (NothingToDraw, NoBValue) as refusal:
            refusals[kind] = refusal
    if len(refusals) < len(FIGURES[file_kind]) or len(refusals) == 1:  # the flags chose the kind
        raise next(iter(refusals.values()))
    reasons = "; ".join(f"for {kind}, it {each.finding}" for kind, each in refusals.items())
    raise NothingToDraw(f"has nothing to draw ({reasons})", "See what it holds with aecli info")


def _kinds_meant(file_kind: str, settings: PlotSettings) -> list[str]:
    """The kind asked for, or else the file's kinds that use all the flags given."""
    if not (figures := FIGURES.get(file_kind)):
        raise AecliError(f"is a {file_kind} file, which has no figure", "See it with aecli info")
    if settings.kind in figures:
        return [settings.kind]
    if settings.kind is not None:
        if not any(settings.kind in others for others in FIGURES.values()):
            remedy = suggestion(settings.kind, figures)
            raise UsageError(f"--kind cannot be '{settings.kind}'", remedy)
        finding = f"holds {file_kind} data, which has no figure of kind '{settings.kind}'"
        raise AecliError(finding, f"Choose --kind from {listing(figures, most=20)}")
    given = settings.changed().keys() - _OF_EVERY_FIGURE - settings.from_config
    for name in sorted(given.difference(*(each.options for each in figures.values()))):
        settings.refuse(name, f"for any figure of {file_kind} data")
    return [kind for kind, each in figures.items() if given <= set(each.options)] or [*figures][:1]
