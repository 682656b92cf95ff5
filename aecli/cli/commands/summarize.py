from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.results import SummarizeSettings


def command(
    inputs: Annotated[list[Path], Argument(metavar="IN.h5...", help="Hits, features or events.")],
    output: Output,
    settings: SummarizeSettings,
) -> None:
    """Make a table of the specimens, and compare their groups.

    Each specimen, and each stage within it, gets its totals, rates, b-value, tensile and band
    shares, and from its load curve the peak, the modulus and the stage boundaries. Located
    events add the fault and the correlation dimension. Specimens that are unlike the others are
    named. aecli export writes the specimens, and with --table the stages, groups, comparisons,
    channels or checks.

    \b
    Example:
      aecli summarize features/*.h5 -o summary.h5 --by rock --report study.html
      aecli export summary.h5 -o stages.csv --table stages
    """
    from aecli.cli.kinds.summary import show_summary
    from aecli.steps.summarize import summarize

    show_summary(summarize(inputs, output, settings))
    written = (str(path) for path in (output, settings.report, settings.figures) if path)
    terminal.show_facts([("Written", ", ".join(written))])
