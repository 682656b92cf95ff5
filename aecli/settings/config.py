"""Settings from a TOML file with a table per command. A flag overrides the file."""

import tomllib
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

from aecli.errors import AecliError, FileName, UsageError, suggestion
from aecli.settings.base import Settings, is_set, item_type
from aecli.settings.commands import TABLE_OF

SomeSettings = TypeVar("SomeSettings", bound=Settings)


def read_config(config: FileName) -> dict[str, dict[str, Any]]:
    """The tables of a config file, by command."""
    try:
        tables = tomllib.loads(Path(config).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise AecliError(f"cannot be read ({error.strerror})", "Check the path", config) from error
    except ValueError as error:
        remedy = "Correct it and save it as UTF-8"
        raise UsageError(f"is not valid TOML ({error})", remedy, config) from error
    for name, table in tables.items():
        if not isinstance(table, dict):
            remedy = "Put it below the name of its command, such as [detect-hits]"
            raise UsageError(f"'{name}' stands outside any table", remedy, config)
        if name not in TABLE_OF.values():
            remedy = suggestion(name, TABLE_OF.values())
            raise UsageError(f"[{name}] is not a command", remedy, config)
    return tables


def load_settings(
    kind: type[SomeSettings], command: str, /, config: FileName | None = None, **flags: Any
) -> SomeSettings:
    """The settings of `command`: its defaults, then its table in `config`, then `flags`."""
    values = {} if config is None else _table_values(kind, command, Path(config))
    return _merged(kind, values, frozenset(values), flags)


def overridden(settings: SomeSettings, flags: dict[str, Any]) -> SomeSettings:
    """A copy of the settings, with the values in `flags` replacing their own."""
    return _merged(type(settings), settings.changed(), settings.from_config, flags)


def _merged(
    kind: type[SomeSettings],
    values: dict[str, Any],
    from_config: frozenset[str],
    flags: dict[str, Any],
) -> SomeSettings:
    displaced = set(flags)
    for declared in fields(kind):
        for other in declared.metadata["excludes"]:
            if is_set(flags.get(declared.name)):
                values.pop(other, None)
                displaced.add(other)
            if is_set(flags.get(other)):
                values.pop(declared.name, None)
                displaced.add(declared.name)
    for name, value in flags.items():
        values[name] = values.get(name, {}) | value if isinstance(value, dict) else value
    settings = kind(**values)
    object.__setattr__(settings, "from_config", from_config - displaced)
    return settings


def _table_values(kind: type[Settings], command: str, config: Path) -> dict[str, Any]:
    import msgspec

    types = {declared.name: declared.type for declared in fields(kind)}
    values: dict[str, Any] = {}
    for key, value in read_config(config).get(command, {}).items():
        if key not in types:
            raise UsageError(f"[{command}] has no setting '{key}'", suggestion(key, types), config)
        if isinstance(value, dict):
            value = {name: str(item) for name, item in value.items()}
        try:
            values[key] = msgspec.convert(
                value, types[key], dec_hook=lambda _, text: config.parent / text
            )
        except msgspec.ValidationError as error:
            choices = getattr(item_type(types[key]), "__args__", ())
            named = bool(choices) and all(isinstance(choice, str) for choice in choices)
            remedy = suggestion(str(value), choices) if named else f"See aecli {command} --help"
            finding = f"[{command}] {key} cannot be {value!r} ({error})"
            raise UsageError(finding, remedy, config) from error
    return values
