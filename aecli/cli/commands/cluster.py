from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument, Output
from aecli.settings.learning import ClusterSettings

_STABLE = 0.8


def command(
    inputs: Annotated[
        list[Path],
        Argument(
            metavar="IN.h5...", help="Features or hits. With both, the hits lend their waveforms."
        ),
    ],
    output: Output,
    settings: ClusterSettings,
) -> None:
    """Group hits by their features, with no labels.

    All the hits go into one file, with the label 'cluster'. The command chooses the number of
    clusters, and says whether they stand apart and whether they hold across specimens.

    \b
    Example:
      aecli cluster results/features/*.h5 results/labelled/*.h5 -o clusters.h5
      aecli plot clusters.h5 --kind clusters -o clusters.png
    """
    from aecli.steps.cluster import cluster

    result = cluster(inputs, output, settings)
    terminal.show_table(result.trials, "Numbers of clusters tried")
    terminal.say()
    terminal.show_table(result.clusters)
    terminal.say()
    count, stabilities = len(result.clusters["cluster"]), result.clusters["stability"]
    if result.distinct:
        structure = f"{count} clusters stand apart"
        if "the threshold" in result.clusters["artefact_of"]:
            structure += (
                ", but some hits differ only in that they barely cross the threshold. "
                "To look past them, first run aecli filter --keep 'counts > 2'"
            )
    elif count == 1:
        structure = "no real structure: the hits form one cloud. --clusters K cuts it up anyway"
    else:
        structure = f"no real structure at {count} clusters: some are parts of one cloud"
    if (least := stabilities.min()) >= 0:
        stable = "stable" if least >= _STABLE else "not stable"
        across = f"{stable}: each cluster keeps {least:.0%} or more of a left-out specimen's hits"
    else:
        across = "stability needs two clusters and two specimens"
    terminal.show_facts(
        [
            ("Features", len(result.features)),
            ("Structure", structure),
            ("Across specimens", across),
            ("Written", str(output)),
        ]
    )
