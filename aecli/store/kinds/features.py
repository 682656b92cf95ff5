"""Features: a row per hit with what `extract` measured, and no waveforms."""

from dataclasses import replace

from aecli.store.kinds import hits

KIND = replace(hits.KIND, made_by="extract", exports={})
