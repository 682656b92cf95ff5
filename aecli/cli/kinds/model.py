from aecli.cli.learning import show_model
from aecli.records.learning import Model
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_model(stored.record(Model))
