"""Principal components: every feature stays, mixed into a few inputs. The classes play no part."""

from dataclasses import replace

import numpy as np

from aecli.models.scaling import apply_scaling
from aecli.selection.candidates import Candidates, Verdict, component_names
from aecli.settings.select import SelectSettings

_NO_VARIANCE = 1e-12  # relative to the first component; below it a direction is rounding error


def by_pca(candidates: Candidates, settings: SelectSettings) -> Verdict:
    scaling, table = candidates.scaling, candidates.training.table
    x = apply_scaling(scaling, table)
    scaling = replace(  # centred and scaled anew, now that missing values are filled
        scaling,
        centre=scaling.centre + x.mean(axis=0) * scaling.scale,
        scale=x.std(axis=0) * scaling.scale if settings.standardise else np.ones(x.shape[1]),
    )
    covariance = np.atleast_2d(np.cov(apply_scaling(scaling, table), rowvar=False))
    variances, vectors = np.linalg.eigh(covariance)
    variances, vectors = np.maximum(variances[::-1], 0), vectors.T[::-1]
    count = min(settings.components, int((variances > _NO_VARIANCE * variances[0]).sum()))
    # A component's sign is arbitrary: its largest loading is made positive.
    components = np.array([row * np.sign(row[np.abs(row).argmax()]) for row in vectors[:count]])
    explained = variances[:count] @ components**2 / np.diag(covariance)
    names = component_names(len(variances))
    shares = variances / variances.sum()
    return Verdict(
        kept=np.ones(len(variances), bool),
        reasons=[f"the components hold {share:.0%} of its variance" for share in explained],
        figures=dict(zip(names, components, strict=False)) | {"explained": explained},
        details={
            "components": {
                "component": np.array(names),
                "variance_share": shares,
                "cumulative_share": shares.cumsum(),
                "kept": np.arange(len(names)) < count,
            }
        },
        projection=replace(scaling, components=components),
    )
