from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.errors import listing
from aecli.settings.label import LabelSettings


def command(
    source: Annotated[Path, Argument(metavar="IN.h5", help="Hits, features or events.")],
    output: Output,
    settings: LabelSettings,
) -> None:
    """Give each hit its labels, its damage stage and its load.

    Labels come from a manifest. Stages come from a table, or from a load curve: compaction,
    elastic, yield and post_peak. Hits outside the stages get none. A curve also gives load_share,
    time_to_peak_s, cycle and load_rising, and with the dimensions stress_pa and strain. The
    offset between the press's clock and the AE system's is found from the data, or asked for.

    \b
    Example:
      aecli label hits.h5 -o labelled.h5 --manifest manifest.csv --stages stages.csv
      aecli label hits.h5 -o labelled.h5 --load press.csv --figure stages.png
      aecli label hits.h5 -o labelled.h5 --load press.csv --diameter-mm 50 --length-mm 100
      aecli label hits.h5 -o labelled.h5 --load rig.csv --diameter-mm 40 --confining-mpa 75
    """
    from aecli.cli.kinds.summary import in_lab_units
    from aecli.records.tables import row_count
    from aecli.steps.labelling.label import label

    result = label(source, output, settings)
    rows = "Events" if result.kind == "events" else "Hits"
    facts = [(rows, f"{result.hits:,}"), ("Labels", listing(result.labels) or "none")]
    if result.stages:
        shares = result.stages["start_load_share"].round(2) + 0.0  # not -0
        table = result.stages | {"start_load_share": shares}
        table[rows.lower()] = table.pop("hits")
        terminal.show_table(table)
        terminal.say()
        facts.append(("Without a stage", f"{result.without_stage:,}"))
    if result.curves:
        terminal.show_table(in_lab_units(result.curves))
        terminal.say()
    for row in range(row_count(result.loadings)):
        each = {name: column[row] for name, column in result.loadings.items()}
        facts.append(("Test", f"{each['specimen']}: {each['description']}"))
        if each["clock_source"]:
            found = f"{each['clock_offset_s']:+.3f} s ({each['clock_source']})"
            facts.append(("Clock offset", f"{each['specimen']}: {found}"))
    terminal.show_facts([*facts, ("Written", str(output))])
