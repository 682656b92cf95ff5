"""`cluster`: hits or features to one file of them with the label `cluster`."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from aecli.analysis.waveforms import first_waveform, median_spectrum
from aecli.collection.hits import Collection, Inputs, as_paths
from aecli.columns import is_default_input, is_history
from aecli.errors import AecliError, FileName, concerning, listing
from aecli.learning.clustering import (
    CAUSE_COLUMNS,
    LEAST_SEPARATION,
    artefacts,
    find_clusters,
    stability,
)
from aecli.learning.inputs import apply_scaling, fit_scaling
from aecli.records.examples import in_batches
from aecli.records.results import Result
from aecli.records.signals import Hits, HitSource
from aecli.records.tables import Array, Coded, Table, stacked, take
from aecli.settings.learning import ClusterSettings
from aecli.store.atomic import check_output
from aecli.store.files import kind_of
from aecli.store.history import extend_history
from aecli.store.hits import HitsFile, write_hits

log = logging.getLogger(__name__)

_MOST_FITTED = 20_000
_FARTHEST = 6  # standard deviations, so that a few outliers do not take a cluster
_TYPICAL_HITS = 50


@dataclass(frozen=True)
class Clustered(Result):
    clusters: Table  # cluster, hits, specimens, largest_specimen_share, stability, artefact_of
    trials: Table  # clusters, view, separation, silhouette
    distinct: bool  # whether the clusters are well separated
    features: tuple[str, ...]


def cluster(
    inputs: Inputs, output: FileName, settings: ClusterSettings = ClusterSettings()
) -> Clustered:
    """Group the hits of `inputs` by their features, and write them all with the label `cluster`.

    The inputs are features or hits. Given both, the features are clustered, and the hits only
    supply the waveforms for the figure. docs/clustering.md describes the method.
    """
    settings.check()
    paths = as_paths(inputs)
    check_output(output, paths)
    with_waveforms = [path for path in paths if kind_of(path) == "hits"]
    clustered = [path for path in paths if path not in with_waveforms] or paths
    hits = Collection(clustered, "features", "hits")
    if not settings.allow_mismatch:
        hits.require_alike()
    with concerning(*hits.paths), threadpool_limits(1):  # on so few hits, threads mostly wait
        table = _inputs(hits, settings)
        random = np.random.default_rng(settings.seed)
        fitted = np.sort(random.choice(len(hits), min(len(hits), _MOST_FITTED), replace=False))
        scaling = fit_scaling(take(table, fitted), list(table), log_scale=True)

        def scaled(part: Table) -> Array:
            return apply_scaling(scaling, part).clip(-_FARTHEST, _FARTHEST)

        x = scaled(take(table, fitted))
        clusters = find_clusters(x, list(table), settings)
    batches = in_batches(table, scaling.features)
    numbers = np.concatenate([clusters.assign(scaled(batch)) for batch in batches])

    specimen, count = hits.coded("specimen"), len(clusters.numbers)
    about = _members(numbers, count, specimen)
    with threadpool_limits(1):
        about["stability"] = stability(x, specimen.codes[fitted], clusters, settings)
    about["artefact_of"] = artefacts(hits.numbers(CAUSE_COLUMNS), numbers, count)
    for name, cause in zip(about["cluster"], about["artefact_of"], strict=True):
        if cause:
            log.warning(
                "cluster %s may be an artefact of %s, and not a kind of source.", name, cause
            )
    tables = {"clusters": about, "cluster_trials": clusters.trials}
    if with_waveforms:
        central = _most_central_first(x, numbers[fitted])
        tables |= _typical(hits, {name: fitted[rows] for name, rows in central}, with_waveforms)

    history = extend_history("cluster", settings, paths, *hits.histories)
    write_hits(output, hits.kind, _labelled(hits, numbers, tables), history)
    separation = clusters.trials["separation"][clusters.trials["clusters"] == count]
    return Clustered(about, clusters.trials, any(separation >= LEAST_SEPARATION), tuple(table))


def _inputs(hits: Collection, settings: ClusterSettings) -> Table:
    """The columns named, or else the single-hit features that vary and that every specimen has."""
    hits.require_columns(settings.features or ())
    default = [name for name in hits.features if is_default_input(name) and not is_history(name)]
    table, specimens = hits.numbers(settings.features or default), hits.rows_by_specimen().values()
    unusable = [
        name
        for name, values in table.items()
        if any(np.isnan(values[rows]).all() for rows in specimens)
        or np.nanmin(values) == np.nanmax(values)
    ]
    if settings.features and unusable:
        finding = f"the values of {listing(unusable)} are all alike, or missing for some specimen"
        raise AecliError(finding, "Change --features to leave these out")
    if len(unusable) == len(table):
        raise AecliError("has no features that vary", "Name columns of numbers with --features")
    return {name: values for name, values in table.items() if name not in unusable}


def _members(numbers: Array, count: int, specimen: Coded) -> Table:
    """A row per cluster: how many hits and specimens it draws on."""
    hits = np.zeros((count, len(specimen.names)), int)
    np.add.at(hits, (numbers - 1, specimen.codes), 1)
    return {
        "cluster": np.arange(1, count + 1).astype(str),
        "hits": hits.sum(axis=1),
        "specimens": np.count_nonzero(hits, axis=1),
        "largest_specimen_share": hits.max(axis=1) / hits.sum(axis=1).clip(1),
    }


def _most_central_first(x: Array, numbers: Array) -> Iterator[tuple[str, Array]]:
    """Each cluster's name, and its rows of `x` sorted by their distance from its median."""
    for number in np.unique(numbers):
        rows = np.flatnonzero(numbers == number)
        distances = np.linalg.norm(x[rows] - np.median(x[rows], axis=0), axis=1)
        yield str(number), rows[np.argsort(distances)]


def _typical(
    hits: Collection, central: dict[str, Array], paths: Sequence[Path]
) -> dict[str, Table]:
    """The waveform and spectrum that stand for each cluster, from the hits files `paths`."""
    source = hits if hits.kind == "hits" else Collection(paths)
    ids, source_ids = hits.table(["hit_id"])["hit_id"], source.table(["hit_id"])["hit_id"]
    if not np.isin(source_ids, ids).any():
        with concerning(*paths):
            finding = "holds none of the hits that are in the features files"
            raise AecliError(finding, "Give the hits files that the features came from")
    order = np.flatnonzero(source.has_waveform)
    order = order[np.argsort(source_ids[order])]
    waveforms, spectra = {}, {}
    for name, rows in central.items():
        wanted = ids[rows][np.isin(ids[rows], source_ids[order])][:_TYPICAL_HITS]
        if len(own := order[np.searchsorted(source_ids[order], wanted)]):
            waveforms[name] = first_waveform(next(source.waveforms(own[:1])))
            spectra[name] = median_spectrum(source.waveforms(np.sort(own)))
    found = {"cluster_waveforms": waveforms, "cluster_spectra": spectra}
    return {name: stacked("cluster", tables) for name, tables in found.items() if tables}


def _labelled(hits: Collection, numbers: Array, tables: dict[str, Table]) -> HitSource:
    """All the hits with their clusters, their stages and their load curves."""

    def batches() -> Iterator[Hits]:
        first = 0
        for path in hits.paths:
            with HitsFile(path) as file:
                for batch in file.batches():
                    names = numbers[first : first + len(batch)].astype("U2")
                    yield Hits(batch.table | {"cluster": names}, batch.waveforms)
                    first += len(batch)

    labels = list(dict.fromkeys([*hits.labels, "cluster"]))
    meta = replace(hits.pooled_meta, labels=labels)
    loads = {name: table for name in ("load", "loading") if (table := hits.side_table(name))}
    return HitSource(meta, batches(), tables | loads)
