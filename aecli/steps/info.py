"""`info`: what a file holds, how it was made, and what looks wrong."""

from dataclasses import asdict

from aecli.errors import FileName
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts, kind_named


def info(path: FileName) -> Facts:
    """Describe any aecli file, in plain values as JSON holds them."""
    with StoredFile(path) as stored:
        facts = {"kind": stored.kind, "schema_version": stored.schema_version}
        facts |= {"simulated": stored.simulated} | kind_named(stored.kind).facts(stored)
        return facts | {"history": [asdict(step) for step in stored.history]}
