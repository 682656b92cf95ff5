import sys

from aecli.cli import terminal
from aecli.settings.simulate import SimulateDeviceSettings


def command(settings: SimulateDeviceSettings) -> None:
    """Run a simulated serial device, to try acquire on.

    It prints the name of its port, a pseudo-terminal, and runs until Ctrl-C. Whatever is recorded
    from it is marked as simulated.

    \b
    Example:
      aecli simulate-device --protocol spotwave --link port
      aecli acquire port -o hits.h5 --protocol spotwave --duration-s 3    (in another terminal)
    """
    from aecli.steps.simulate_device import simulate_device

    def announce(port: str) -> None:
        terminal.say(port)
        sys.stdout.flush()

    simulate_device(announce, settings)
