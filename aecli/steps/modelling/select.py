"""`select`: features in, a selection out."""

import numpy as np

from aecli.collection.hits import Inputs, as_paths
from aecli.errors import FileName, concerning
from aecli.learning.selection.methods import choose, compare
from aecli.learning.splits import draw_split, training_part
from aecli.records.learning import Selection
from aecli.settings.learning import SelectSettings
from aecli.steps.modelling.examples import labelled, with_candidates
from aecli.steps.modelling.models import mismatch_in, open_to_learn
from aecli.store.atomic import check_output
from aecli.store.files import save_record
from aecli.store.history import extend_history


def select(
    inputs: Inputs, output: FileName, settings: SelectSettings = SelectSettings()
) -> Selection:
    """Draw the split, and choose features on its training hits alone.

    Parameters
    ----------
    inputs
        One or more features files, labelled with `settings.target`.
    output
        The selection file to write. The `train_*` steps inherit its features, target and split.

    Returns
    -------
    Selection
        What was written. `choice.figures` has each feature's figures and why it stayed or went.

    Raises
    ------
    NothingSelectedError
        If no feature passes. Its `choice` has the figures, and nothing is written.
    """
    settings.check()
    check_output(output, as_paths(inputs))
    hits = open_to_learn(inputs, "features")
    examples = labelled(hits, settings.target, settings.task)
    mismatch_in(hits, examples, settings.allow_mismatch)
    examples, candidates = with_candidates(examples, hits, settings.features, settings)
    with concerning(*hits.paths):
        split = draw_split(examples, settings)
        training = training_part(examples, split)
        choice = choose(training, candidates, split.method, settings)
        comparison = {}
        if settings.compare:
            seen = choice.figures["feature"][np.isfinite(choice.class_means[:, 0])]
            comparison = compare(training, seen.tolist(), split.method, settings)
    selection = Selection(
        method=settings.method,
        target=str(settings.target),
        classes=examples.classes,
        choice=choice,
        split=split,
        settings=settings.as_dict(),
        comparison=comparison,
    )
    history = extend_history("select", settings, hits.paths, *hits.histories)
    save_record(output, "selection", selection, history, hits.simulated)
    return selection
