import io
import sys
import threading
from contextlib import contextmanager

from aecli import progress
from aecli.cli import bars, terminal
from aecli.cli.live import print_json
from aecli.steps.live.status import RaisedAlarm


class Screen(io.StringIO):
    def __init__(self):
        super().__init__()
        self.has_bar = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        if "aecli summarize" in text:
            self.has_bar.set()
        return super().write(text)


@contextmanager
def with_its_bar(monkeypatch):
    screen = Screen()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(sys, "stdout", screen)
    monkeypatch.setattr(bars, "_QUIET_S", 0.05)
    monkeypatch.setattr(progress, "_display", progress._display)
    monkeypatch.setenv("TERM", "xterm")
    bars._bars.cache_clear()
    with terminal.attached() as results, bars.shown("summarize", results):
        assert screen.has_bar.wait(60)
        monkeypatch.setattr(bars, "_QUIET_S", 60)
        yield screen
    bars._bars.cache_clear()


def test_a_quiet_command_shows_a_bar_that_gives_way_to_its_results(monkeypatch):
    with with_its_bar(monkeypatch) as screen:
        terminal.say("The result")
        assert not bars._bars().live.is_started
    unerased = screen.getvalue().rpartition("\x1b[2K")[2]
    assert "aecli summarize" not in unerased and unerased.endswith("The result\n")


def test_the_bar_does_not_swallow_the_bell_of_an_alarm(monkeypatch):
    with with_its_bar(monkeypatch) as screen:
        print_json(RaisedAlarm("core", "amplitude_db > 80", 4.0, 4.0))
        assert "\a" in screen.getvalue()
