from pathlib import Path
from typing import Annotated

from aecli.cli.options import Argument, Output
from aecli.cli.terminal import say
from aecli.settings.hits import FilterSettings


def command(
    file: Annotated[Path, Argument(help="A file of hits, features or events.")],
    output: Output,
    settings: FilterSettings,
) -> None:
    """Keep the hits that meet conditions, and rename or merge labels.

    A condition may name any column that export shows, or a feature that extract would compute.
    The hits keep their waveforms and ids, and the file its load curve, stages and history. The
    recent_ features are computed again from the hits that are kept.

    \b
    Example:
      aecli filter hits.h5 -o kept.h5 --keep 'counts >= 3' --keep 'clipped == false'
      aecli filter hits.h5 -o kept.h5 --keep 'stage != post_peak' --recode stage:compaction=elastic
    """
    from aecli.steps.filter import filter

    result = filter(file, output, settings)
    for condition, removed in result.removed.items():
        earlier = result.failing[condition] - removed
        others = f" (another {earlier:,} that fail it were gone already)" if earlier else ""
        say(f"{condition}: removed {removed:,}{others}")
    for recode, count in result.recoded.items():
        say(f"{recode}: recoded {count:,}")
    what = "events" if result.kind == "events" else "hits"
    say(f"{output}: kept {result.kept:,} of {result.hits:,} {what}")
