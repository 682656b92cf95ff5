"""The results of specimens that have left a study, which `results/features/*.h5` would take in."""

import logging
from collections.abc import Collection
from pathlib import Path

log = logging.getLogger(__name__)

# The folders beside the plan that hold a file per specimen.
_FOLDERS = ("acquired", "hits", "labelled", "filtered", "features", "events")


def set_aside_leftovers(plan: Path, specimens: Collection[str]) -> None:
    """Move the files of each specimen that was once planned, and is no longer, to `removed/`.

    They are not deleted, since the raw files may be gone too.
    """
    results = plan.parent
    for job in sorted(plan.glob("acquire/*.args")):
        if job.stem in specimens:
            continue
        for folder in _FOLDERS:
            if (path := results / folder / f"{job.stem}.h5").exists():
                (results / "removed" / folder).mkdir(parents=True, exist_ok=True)
                path.replace(results / "removed" / folder / path.name)
        for arguments in plan.glob(f"*/{job.name}"):
            arguments.unlink(missing_ok=True)
        log.info(f"{job.stem} has left the manifest. Its results are in {results / 'removed'}.")
