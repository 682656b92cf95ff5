"""What all figures share: type, colours and saving. Nothing here needs a display.

Figures are built inside `styled()`, and users' text goes through `shown` or `wrapped`.
"""

import io
import logging
import textwrap
import unicodedata
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import cycle, product
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib import font_manager
from matplotlib.colors import to_hex, to_rgb, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from aecli import limits
from aecli.columns import STAGES
from aecli.errors import FileName, UsageError
from aecli.learning.classes import have_an_order
from aecli.records.location import MECHANISMS
from aecli.units import split_unit

FORMATS = ("png", "svg", "pdf")

INK = "#222222"
GREY = "#808080"
PALE = "#d0d0d0"
# Okabe and Ito's colours for colour-blind readers, with Tol's wine for their pale yellow.
BLUE, ORANGE, GREEN, PURPLE, SKY, RED, *_ = PALETTE = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#cc79a7",
    "#56b4e9",
    "#d55e00",
    "#882255",
)
STAGE_COLOURS = dict(zip(STAGES, (SKY, GREEN, ORANGE, PURPLE), strict=True))
# These differ from the stages' colours. A figure may show both, and both have a "compaction".
MECHANISM_COLOURS = dict(zip(MECHANISMS, (RED, BLUE, "#3d3d3d"), strict=True))


_STAGE_NAMES = {name: name.replace("_", "-") for name in STAGES}
_LONGEST_TITLE = 400
_SCREEN_DPI = 130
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


class StyledFigure(Figure):
    """Keeps aecli's style wherever it is saved, and shows itself in a notebook."""

    print_dpi: float = 300

    def savefig(self, fname: Any, **options: Any) -> None:
        options["dpi"] = options.get("dpi") or self.print_dpi
        with styled():
            super().savefig(fname, **options)

    def _repr_png_(self) -> bytes:
        return rendered(self, "png", _SCREEN_DPI)


def wrapped(text: object, width_in: float, size_pt: float = 8) -> str:
    """A user's text in lines that fit `width_in`."""
    words = shown(text, _LONGEST_TITLE)
    ems = [
        1 if unicodedata.east_asian_width(c) == "W" else 0.7 if c.isupper() or c.isdigit() else 0.55
        for c in words
    ]
    return textwrap.fill(words, max(int(72 * width_in / size_pt / np.mean(ems or [1])), 8))


def shown(text: object, most: int = 40) -> str:
    """A user's text on one line of at most `most` characters, control characters spelled out."""
    words = "".join(
        each if each.isprintable() else " " if each.isspace() else ascii(each)[1:-1]
        for each in _STAGE_NAMES.get(str(text), str(text))
    )
    return words if len(words) <= most else f"{words[: most // 2]}…{words[1 - most // 2 :]}"


def label_title(label: str | None) -> str:
    """A label's name in words: `direction_deg` gives "direction (°)"."""
    words, unit = split_unit(label or "")
    return shown(words.replace("_", " ")) + f" ({unit})" * bool(unit)


def power_of_ten(exponent: int) -> str:
    return "10" + str(exponent).translate(str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹"))


def capitalized(words: str) -> str:
    """With a capital first letter. Unlike `str.capitalize`, this leaves the others as they are."""
    return words[:1].upper() + words[1:]


def class_colours(classes: Sequence[str], ordered: bool | None = None) -> dict[str, str]:
    """A colour for each class, by its place in `classes`. Stages and mechanisms have their own.

    Many classes that are `ordered`, as numbers are by default, go from dark to light.
    """
    for own in (STAGE_COLOURS, MECHANISM_COLOURS):
        if set(classes) <= set(own):
            return {name: own[name] for name in classes}
    if len(classes) > len(PALETTE) and (have_an_order(classes) if ordered is None else ordered):
        return ramp_colours(classes)
    return dict(zip(classes, cycle(_distinct_colours(len(classes)))))


def ramp_colours(classes: Sequence[str]) -> dict[str, str]:
    ramp = matplotlib.colormaps["viridis"](
        np.linspace(0, 0.8 if len(classes) <= len(PALETTE) else 0.95, len(classes))
    )
    return dict(zip(classes, map(to_hex, ramp), strict=True))


def _distinct_colours(count: int) -> list[str]:
    """The palette, extended each time by the colour that is least like any taken so far."""
    colours = list(PALETTE)
    candidates = np.array(list(product(np.linspace(0.05, 0.9, 8), repeat=3)))
    luma = candidates @ [0.3, 0.6, 0.1]
    # Leave out colours that are very dark, very pale or very saturated.
    candidates = candidates[(luma > 0.15) & (luma < 0.7) & (np.ptp(candidates, axis=1) < 0.62)]
    while len(colours) < min(count, limits.CLASSES):
        # The weighted distance in RGB is a rough measure of what the eye tells apart.
        apart = (candidates[:, None] - to_rgba_array(colours)[:, :3]) ** 2 @ [3, 4, 2]
        colours.append(to_hex(candidates[apart.min(axis=1).argmax()]))
    return colours


def shades(colour: str, count: int) -> list[str]:
    """Shades of `colour` from dark to light, to tell the specimens of one group apart."""
    rgb, steps = np.array(to_rgb(colour)), np.linspace(-0.45, 0.45, count) if count > 1 else [0]
    return [to_hex(tuple(rgb + step * (1 - rgb if step > 0 else rgb))) for step in steps]


def image_format(output: FileName) -> str:
    """The format that the ending of `output` asks for."""
    ending = Path(output).suffix.lower().removeprefix(".")
    if ending not in FORMATS:
        raise UsageError("is not a name for a figure", "End it in .png, .svg or .pdf", output)
    return ending


@styled()
def rendered(figure: Figure, format: str, dpi: float | None = None, **options: Any) -> bytes:
    """The figure as the bytes of a file, which are the same on every run."""
    buffer = io.BytesIO()
    undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(format)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.filterwarnings("always", "Glyph .* missing")
        figure.savefig(buffer, format=format, dpi=dpi, metadata=undated, **options)
    if caught and format != "svg":
        logging.getLogger(__name__).warning(
            "No installed font has all the characters in the labels. Save as .svg, or install a "
            "font such as Noto Sans CJK and delete %s.",
            matplotlib.get_cachedir(),
        )
    return buffer.getvalue()


@styled()
def rendered_with_title(figure: Figure, title: str, format: str) -> bytes:
    """As `rendered`, with a title on an added strip, so that the layout need not be redone."""
    width_in, height_in = figure.get_size_inches()
    lines = wrapped(title, width_in - 0.1, 9)
    figure.text(0.01, 1, lines, size=9, va="bottom", in_layout=False)
    top_in = height_in + 0.05 + 0.15 * len(lines.splitlines())
    return rendered(figure, format, bbox_inches=Bbox([[0, 0], [width_in, top_in]]))
