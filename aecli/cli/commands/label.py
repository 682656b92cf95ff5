from pathlib import Path
from typing import Annotated

import typer

from aecli.cli import terminal
from aecli.cli.options import Output
from aecli.errors import listing
from aecli.settings.label import LabelSettings


def command(
    source: Annotated[Path, typer.Argument(metavar="IN.h5", help="Hits or features.")],
    output: Output,
    settings: LabelSettings,
) -> None:
    """Give each hit its labels, its damage stage and its load.

    Labels come from a manifest. Stages come from a table, or from a load curve: compaction,
    elastic, yield and post_peak. Hits outside the stages get none.

    \b
    Example:
      aecli label hits.h5 -o labelled.h5 --manifest manifest.csv --stages stages.csv
      aecli label hits.h5 -o labelled.h5 --load press.csv --align-failure --figure stages.png
    """
    from aecli.steps.label import label

    result = label(source, output, settings)
    facts = [("Hits", f"{result.hits:,}"), ("Labels", listing(result.labels) or "none")]
    if result.stages:
        shares = result.stages["share_of_peak"].round(2) + 0.0
        terminal.show_table(result.stages | {"share_of_peak": shares})
        terminal.say()
        facts.append(("Without a stage", f"{result.without_stage:,}"))
    for specimen, offset_s in result.clock_offsets_s.items():
        if offset_s:
            facts.append(("Clock offset", f"{offset_s:+.3f} s ({specimen})"))
    terminal.show_facts([*facts, ("Written", str(output))])
