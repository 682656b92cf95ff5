from aecli.cli.learning import show_evaluations
from aecli.records.learning import Evaluations
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_evaluations(stored.record(Evaluations), stored.simulated)
