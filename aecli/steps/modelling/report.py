"""`report`: one page from evaluations that were made separately."""

from aecli.collection.hits import Inputs, as_paths
from aecli.errors import FileName
from aecli.records.learning import Evaluation, Evaluations
from aecli.report.page import render_report
from aecli.settings.study import ReportSettings
from aecli.store.atomic import check_output, replacing
from aecli.store.files import StoredFile
from aecli.store.history import merge_histories


def write_report(
    inputs: Inputs, output: FileName, settings: ReportSettings = ReportSettings()
) -> Evaluations:
    """Write the HTML report of evaluation files, with all their models side by side."""
    check_output(output, as_paths(inputs))
    models: list[Evaluation] = []
    histories, simulated = [], False
    for path in as_paths(inputs):
        with StoredFile(path, "evaluation") as stored:
            models += stored.record(Evaluations).models
            histories.append(stored.history)
            simulated |= stored.simulated
    evaluations = Evaluations(tuple(models))
    page = render_report(evaluations, merge_histories(*histories), simulated, settings.reasons())
    with replacing(output) as partial:
        partial.write_text(page, encoding="utf-8")
    return evaluations
