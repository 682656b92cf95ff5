"""`init`: a draft of a study's manifest, and the files that run the study."""

import logging
from importlib.resources import files
from pathlib import Path

import numpy as np

from aecli.errors import FileName, UsageError, listing
from aecli.settings.study import InitSettings
from aecli.sources.manifest import require_utf8
from aecli.sources.study_files import find_study_files
from aecli.store.atomic import replacing
from aecli.store.table_export import write_csv
from aecli.workflow.config_template import config_template

log = logging.getLogger(__name__)

_RULES = (
    *("Makefile", "Snakefile", "profiles/default/config.yaml"),
    *("slurm/config.yaml", "job-array.sh"),
)
_TEMPLATES = files("aecli.workflow") / "templates"
_MOST_NAMED = 50


def init(folder: FileName, settings: InitSettings = InitSettings()) -> dict[Path, bool]:
    """Write a study's files into `folder`, and return for each whether it was written."""
    if Path(folder).exists() and not Path(folder).is_dir():
        raise UsageError("is a file, not a folder", "Name the study's folder", folder)
    manifest = Path(folder, "manifest.csv")
    written = {manifest: not manifest.exists()}
    if written[manifest]:
        _draft(manifest)
    texts = {name: (_TEMPLATES / name).read_text("utf-8") for name in _RULES}
    for name, text in ({"aecli.toml": config_template()} | texts).items():
        path = Path(folder, name)
        written[path] = not path.exists() or (settings.force and name in _RULES)
        if written[path]:
            _write(path, text.encode())
    return written


def _write(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
        if path.suffix == ".sh":
            partial.chmod(0o755)
        if path.is_file() and path.read_bytes() != content:  # it may have the user's own changes
            earlier = path.replace(path.with_name(f"{path.name}.old"))
            log.info(f"The earlier {path.name} is now {earlier}.")


def _draft(manifest: Path) -> None:
    found = find_study_files(manifest.parent)
    pairs = found.specimens.values()
    for path in (path for pair in pairs for path in pair if path):
        require_utf8(manifest.parent / path)
    table = {
        "specimen": list(found.specimens),
        "file": [file.as_posix() for file, _ in pairs],
        "load": [load.as_posix() if load else "" for _, load in pairs],
        "exclude": [""] * len(pairs),
    }
    write_csv(manifest, [{name: np.array(cells, str) for name, cells in table.items()}])
    lacking = [name for name, (_, load) in found.specimens.items() if not load]
    if pairs:
        log.info(f"AE files found: {len(pairs)}. With a load curve: {len(pairs) - len(lacking)}.")
    else:
        log.info("No AE files were found, so the manifest has no rows yet.")
    for what, names in (
        ("No load curve fits the name of", lacking),
        ("No AE file fits the name of the load curve", found.lone_curves),
        ("Not taken for AE files or load curves:", found.others),
    ):
        if names:
            log.info(f"{what} {listing(map(str, names), _MOST_NAMED)}.")
