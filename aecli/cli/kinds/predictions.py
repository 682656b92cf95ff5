from aecli.cli.learning import show_predictions
from aecli.records.learning import Predictions
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_predictions(stored.record(Predictions))
