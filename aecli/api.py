"""What the public functions add to the steps: settings as keywords, and errors for wrong ones."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import wraps
from numbers import Real
from typing import Any

from threadpoolctl import threadpool_limits

from aecli.errors import UsageError, suggestion
from aecli.settings.base import Settings, item_type, without_none
from aecli.settings.config import overridden

_DRAW_FRAMES = ("figure", "plot")


def public(step: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `step`, so that it also takes the fields of its `settings` as keywords."""
    signature = inspect.signature(step)
    classes = {
        name: each.annotation
        for name, each in signature.parameters.items()
        if inspect.isclass(each.annotation) and issubclass(each.annotation, Settings)
    }
    if "settings" not in classes:
        return step

    @wraps(step)
    def call(*args: Any, **keywords: Any) -> Any:
        own = {name: keywords.pop(name) for name in signature.parameters if name in keywords}
        arguments = signature.bind_partial(*args, **own).arguments
        for name, kind in classes.items():
            if name in arguments and not isinstance(arguments[name], kind):
                finding = f"{step.__name__} got a {type(arguments[name]).__name__} as its {name}"
                as_keywords = ", or its fields as keywords" * (name == "settings")
                raise UsageError(finding, f"Give aecli.{kind.__name__}{as_keywords}")
        values = _values(step.__name__, classes["settings"], keywords)
        given = arguments.get("settings")
        arguments["settings"] = (
            overridden(given, values) if given else classes["settings"](**values)
        )
        with threadpool_limits(1, "blas"):  # as for a command: see `limit_threads`
            if step.__name__ in _DRAW_FRAMES and hasattr(arguments.get("inputs"), "columns"):
                from aecli.steps.frames import as_files

                with as_files(arguments.pop("inputs")) as paths:
                    return step(paths, **arguments)
            return step(**arguments)

    call.__module__ = "aecli"  # where pickle finds it, as a pool of processes needs
    return call


def _values(function: str, kind: type[Settings], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords as settings. One value may stand for a list of one."""
    declared = {each.name: each.type for each in fields(kind)}
    values = {}
    for name, value in keywords.items():
        if name not in declared:
            raise UsageError(f"{function} has no setting '{name}'", suggestion(name, declared))
        is_list = item_type(declared[name]) is not without_none(declared[name])
        values[name] = (value,) if is_list and isinstance(value, str | Real) else value
    return values
