from aecli.cli.learning import show_selection
from aecli.records.learning import Selection
from aecli.store.files import StoredFile
from aecli.store.kinds import Facts


def show(stored: StoredFile, facts: Facts) -> None:
    show_selection(stored.record(Selection))
