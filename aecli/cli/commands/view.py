"""`aecli view`."""

from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.results import ViewSettings


def command(
    inputs: Annotated[
        list[Path],
        Argument(metavar="FILE.h5...", help="Files of hits, of features or of events."),
    ],
    output: Output,
    settings: ViewSettings,
) -> None:
    """Write a page on which to explore a test or a study.

    It is one HTML file, and needs no server and no network. Drag a box in any panel to get those
    hits as a condition for filter, and click a hit for its values and its waveform.

    \b
    Example:
      aecli view labelled.h5 -o specimen.html
    """
    from aecli.steps.view import view

    page = view(inputs, output, settings)
    waveforms = f", {page.waveforms:,} waveforms" * bool(page.waveforms)
    rows = f"{page.rows:,} {'event' if page.kind == 'events' else 'hit'}{'s' * (page.rows > 1)}"
    terminal.say(f"Wrote {output}: {rows}, {len(page.columns)} columns{waveforms}.")
