"""What all figures share: size, type, colours and saving. Nothing here needs a display.

Build a figure inside `styled()`, which is a decorator too, and pass users' text through `shown`::

    @styled()
    def draw(...) -> Figure:
        figure = new_figure(3.0)
        axes = figure.subplots()

    save_figure(draw(...), "out.pdf")
"""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from aecli.columns import STAGES
from aecli.errors import FileName, UsageError
from aecli.store.atomic import replacing

FORMATS = ("png", "svg", "pdf")
PAGE_WIDTH_IN = 7.0  # a journal's two columns
COLUMN_WIDTH_IN = 3.5

INK = "#222222"
GREY = "#808080"
PALE = "#d0d0d0"
# Okabe and Ito's colours for colour-blind readers.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED, *_ = PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#f0e442",
)
STAGE_COLOURS = dict(zip(STAGES, (SKY, GREEN, ORANGE, PURPLE), strict=True))

_LATIN_FONTS = ("Arial", "Liberation Sans", "DejaVu Sans")
_CHINESE_FONTS = (
    "Microsoft YaHei",
    "SimHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "Arial Unicode MS",
)
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a label is a $
    "font.size": 8,
    "figure.titlesize": 9,
    "figure.labelsize": 8,
    "figure.constrained_layout.w_pad": 0.07,
    "figure.constrained_layout.h_pad": 0.05,
    "axes.titlesize": 8,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 7),
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.minor.width": 0.4,
    "ytick.minor.width": 0.4,
    "xtick.labelsize": 7.5,
    "ytick.labelsize": 7.5,
    "grid.color": "#e8e8e8",
    "grid.linewidth": 0.5,
    "lines.linewidth": 1.1,
    "lines.markersize": 3.5,
    "legend.frameon": False,
    "legend.fontsize": 7.5,
    "legend.columnspacing": 1.4,
    "legend.handlelength": 1.6,
    "legend.handletextpad": 0.5,
    "savefig.dpi": 300,
    "svg.fonttype": "none",  # text stays editable, and a browser finds its own fonts
    "svg.hashsalt": "aecli",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
}


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _LATIN_FONTS + _CHINESE_FONTS if name in installed] + ["sans-serif"]


@contextmanager
def styled() -> Iterator[None]:
    """Draw in aecli's style, whatever the caller's matplotlibrc, which is restored afterwards."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE | {"font.family": _fonts()})
        yield


def new_figure(height_in: float, width_in: float = PAGE_WIDTH_IN) -> Figure:
    return Figure(figsize=(width_in, height_in), layout="constrained")


@styled()
def add_title(figure: Figure, title: str) -> None:
    if title:
        figure.suptitle(shown(title, 120), x=0.01, ha="left")


def shown(text: object, most: int = 40) -> str:
    """A user's text on one line of at most `most` characters, control characters spelled out."""
    words = "".join(
        each if each.isprintable() else " " if each.isspace() else ascii(each)[1:-1]
        for each in str(text)
    )
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


def class_colours(classes: Sequence[str]) -> dict[str, str]:
    """A colour for each class, by its place in `classes`. The damage stages have their own."""
    if set(classes) <= set(STAGES):
        return {name: STAGE_COLOURS[name] for name in classes}
    if len(classes) <= len(PALETTE):
        return dict(zip(classes, PALETTE, strict=False))
    ramp = matplotlib.colormaps["viridis"](np.linspace(0, 0.95, len(classes)))
    return dict(zip(classes, map(to_hex, ramp), strict=True))


def image_format(output: FileName) -> str:
    """The format that the ending of `output` asks for."""
    ending = Path(output).suffix.lower().removeprefix(".")
    if ending not in FORMATS:
        raise UsageError("is no name for a figure", "End it in .png, .svg or .pdf", output)
    return ending


@styled()
def rendered(figure: Figure, format: str, dpi: float | None = None) -> bytes:
    """The figure as the bytes of a file, which are the same on every run."""
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Glyph .* missing")
        figure.savefig(buffer, format=format, dpi=dpi, metadata=undated)
    if caught and format != "svg":
        logging.getLogger(__name__).warning(
            "No installed font has all the characters in the labels. Save as .svg, or install a "
            "font such as Noto Sans CJK and delete %s.",
            matplotlib.get_cachedir(),
        )
    return buffer.getvalue()


def save_figure(figure: Figure, output: FileName, dpi: float | None = None) -> None:
    """Write PNG, SVG or PDF, by the ending of `output`, whole or not at all."""
    content = rendered(figure, image_format(output), dpi)
    with replacing(output) as partial:
        partial.write_bytes(content)
