"""Builds the command line from the table of commands, and lays out its help."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import click

from aecli import __version__
from aecli.cli.commands import BY_JOB, COMMANDS
from aecli.cli.options import FromLeast, instead, option_for, taken, with_patterns_expanded
from aecli.cli.terminal import say
from aecli.settings.base import Settings
from aecli.settings.commands import TABLE_OF, settings_class
from aecli.settings.config import load_settings
from aecli.store.atomic import check_output
from aecli.threads import limit_threads

_ABOUT = """Acoustic emission from the raw signal to a specimen's figures, events and models.

Each command reads files and writes one, which the next command can read.

\b
To try them on a simulated study:
  aecli simulate s && aecli init s && make -C s
"""
# The settings that name a file to write.
_OTHER_OUTPUTS = ("report", "figure", "csv", "keep_hits", "keep_signal")
_CONFIG = click.Option(
    ["--config"],
    type=click.Path(path_type=Path),
    help="A TOML file with a table for each command. A flag overrides it.",
)
_THREADS = click.Option(
    ["--threads"], type=FromLeast(1), help="Threads to use. By default, the CPUs allotted."
)


class Program(click.Group):
    """`aecli`. It builds only the command that is asked for."""

    def __init__(self) -> None:
        version = instead(lambda: say(f"aecli {__version__}"))
        super().__init__(
            commands=[click.Command(name) for name in COMMANDS],  # stubs, for click's suggestions
            params=[click.Option(["--version"], is_flag=True, help="Show the version.", **version)],
            help=_ABOUT,
            context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _Command(cmd_name) if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, COMMANDS))
        for job, names in BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl(
                    [(n.ljust(width), _Command(n).get_short_help_str(100)) for n in names]
                )


class _Command(click.Command):
    """A command of the table, with a flag for each of its settings and of those that it borrows."""

    def __init__(self, name: str) -> None:
        self._entry, self._kind, self._table = COMMANDS[name], settings_class(name), TABLE_OF[name]
        self._borrowed = {
            each.name: each
            for lender in self._entry.borrows
            for each in fields(settings_class(lender))
            if each.name not in self._entry.without
        }
        flags = map(option_for, [*fields(self._kind), *self._borrowed.values()])
        general = [each for each in (_CONFIG, _THREADS) if each.name not in self._entry.without]
        super().__init__(
            name,
            params=[*self._entry.parameters, *flags, *general],
            callback=self._run,
            help=self._entry.help or self._kind.__doc__,
        )

    def _run(self, threads: int | None, config: Path | None = None, **given: Any) -> None:
        limit_threads(threads)
        for each in self.params:
            if isinstance(each, click.Argument):
                given[each.name] = with_patterns_expanded(given[each.name])
        settings = load_settings(
            self._kind, self._table, config, **taken(given, fields(self._kind))
        )
        for output in (given.get("output"), *map(vars(settings).get, _OTHER_OUTPUTS)):
            if config and output and output.is_file():
                check_output(output, [config])
        if self._kind is not Settings:
            given["settings"] = settings
        if self._entry.takes_config:
            given["config"] = config
        if self._borrowed:
            given["flags"] = taken(given, self._borrowed.values())
        self._entry.run(**given)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the everyday flags first, and the others under their headings."""
        headings = self._kind.by_heading()
        for lender in self._entry.borrows:
            for name, heading in settings_class(lender).by_heading().items():
                headings[name] = heading or f"As in {lender}"
        headings |= dict.fromkeys(["config", "threads"], "General")
        sections: dict[str, list[tuple[str, str]]] = {each: [] for each in ("", *headings.values())}
        for each in self.get_params(ctx):
            if isinstance(each, click.Option) and (row := each.get_help_record(ctx)):
                sections[headings.get(each.name, "")].append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading or "Options"):
                    formatter.write_dl(rows)
