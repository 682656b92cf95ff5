"""`info`: what a file holds, how it was made, and what looks wrong."""

from dataclasses import asdict

from aecli.errors import FileName
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts, kind_named


def info(path: FileName) -> Facts:
    """Describe any aecli file, in plain values as JSON holds them."""
    with StoredFile(path) as stored:
        kind = kind_named(stored.kind)
        facts = {"kind": stored.kind, "schema_version": stored.schema_version}
        facts |= {"simulated": stored.simulated} | kind.facts(stored)
        facts |= {"other_tables": list(kind.named_tables(stored))}
        return facts | {"history": [asdict(step) for step in stored.history]}
