"""`info`: what a file holds, how it was made, and what looks wrong."""

from dataclasses import asdict

from aecli.errors import FileName
from aecli.store.contents import opened
from aecli.store.kinds import Facts


def info(path: FileName) -> Facts:
    """Describe any aecli file, in plain values as JSON holds them."""
    with opened(path) as (stored, kind, content):
        facts = {"kind": stored.kind, "schema_version": stored.schema_version}
        facts |= {"simulated": stored.simulated} | kind.facts(content)
        facts |= {"other_tables": list(kind.named_tables(content))}
        return facts | {"history": [asdict(step) for step in stored.history]}
