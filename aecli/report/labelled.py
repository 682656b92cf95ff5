"""The figure of `label --figure`, from the file that `label` wrote."""

from dataclasses import replace

import numpy as np

from aecli.report.narrowing import subject
from aecli.report.picture import NothingToDraw, Picture
from aecli.report.specimens import ENERGIES, Specimen, measured_in_all
from aecli.report.stage_figure import draw_stored
from aecli.settings.plot import PlotSettings


def draw_labelled(specimen: Specimen, settings: PlotSettings) -> Picture:
    if not specimen.curve:
        raise NothingToDraw("has no load curve", "Give it one with aecli label --load")
    hits, energy = specimen.hits, measured_in_all([specimen], ENERGIES)
    released = hits[energy] if energy else np.ones(len(hits["time_s"]))
    picture = draw_stored(specimen.name, specimen.curve, specimen.stages, hits["time_s"], released)
    picture.figure.axes[0].set_title("", loc="left")  # the figure's own title names the specimen
    return replace(picture, subject=subject([specimen.name], settings))
