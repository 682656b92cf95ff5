"""Principal components: every feature stays, mixed into a few inputs. The classes play no part."""

from dataclasses import replace

import numpy as np

from aecli.learning.models.scaling import apply_scaling
from aecli.learning.selection.candidates import Candidates, Ranking, component_names
from aecli.settings.learning import SelectSettings


def by_pca(candidates: Candidates, settings: SelectSettings) -> Ranking:
    """Keep the first components, but no more than there are independent features."""
    scaling, table = candidates.scaling, candidates.training.table
    x = apply_scaling(scaling, table)
    count = min(settings.components, int(np.linalg.matrix_rank(x - x.mean(axis=0), rtol=1e-7)))
    scaling = replace(  # centred and scaled anew, now that missing values are filled
        scaling,
        centre=scaling.centre + x.mean(axis=0) * scaling.scale,
        scale=x.std(axis=0) * scaling.scale if settings.standardise else np.ones(x.shape[1]),
    )
    x = apply_scaling(scaling, table)
    # A covariance matrix would lose the small components of unscaled seconds beside hertz.
    _, lengths, vectors = np.linalg.svd(x, full_matrices=False)
    variances = lengths**2 / len(x)
    # A component's sign is arbitrary: its largest loading is made positive.
    components = np.array([row * np.sign(row[np.abs(row).argmax()]) for row in vectors[:count]])
    explained = variances[:count] @ components**2 / x.var(axis=0)
    names = component_names(len(variances))
    shares = variances / variances.sum()
    return Ranking(
        kept=np.ones(len(explained), bool),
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
