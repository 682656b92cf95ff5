from pathlib import Path
from typing import Annotated

from aecli.cli import terminal
from aecli.cli.options import Argument
from aecli.settings.simulate import SimulateSettings


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="A new folder for the study.")],
    settings: SimulateSettings,
) -> None:
    """Write a simulated study, to try the chain on.

    It has recordings, load curves, a manifest, a config and the true hits.

    No score on it says anything about real rock. No existing file is replaced.

    \b
    Example:
      aecli simulate s && aecli init s && make -C s
      aecli simulate c --study core && aecli init c && make -C c    # with location
    """
    from aecli.steps.studies.simulate import simulate

    study = simulate(folder, settings)
    terminal.show_facts(
        [
            ("Study", f"{settings.study} (simulated)"),
            ("Specimens", study.specimens),
            ("True events" if settings.study == "core" else "True hits", study.hits),
            ("Target", study.target or "none"),
            ("Manifest", study.manifest),
        ]
    )
