"""`init`: the files that run a study with make, Snakemake or Slurm."""

from importlib.resources import files
from pathlib import Path

from aecli.errors import FileName
from aecli.settings.study import InitSettings
from aecli.store.atomic import replacing
from aecli.workflow.config_template import config_template

_RULES = ("Makefile", "Snakefile", "slurm/config.yaml", "job-array.sh")
_TEMPLATES = files("aecli.workflow") / "templates"


def init(folder: FileName, settings: InitSettings = InitSettings()) -> dict[Path, bool]:
    """Write a study's files into `folder`, and tell for each whether it was written or kept."""
    texts = {name: (_TEMPLATES / name).read_text("utf-8") for name in (*_RULES, "manifest.csv")}
    texts["aecli.toml"] = config_template()
    written = {}
    for name, text in texts.items():
        path = Path(folder, name)
        written[path] = not path.exists() or (settings.force and name in _RULES)
        if written[path]:
            with replacing(path) as partial:
                partial.write_bytes(text.encode())
                if path.suffix == ".sh":
                    partial.chmod(0o755)
    return written
