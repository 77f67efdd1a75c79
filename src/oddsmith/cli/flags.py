"""Hand a command a group of related flags as one argument."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click

Command = Callable[..., Any]


def bundle(
    name: str, build: Callable[..., Any], flags: Mapping[str, Mapping[str, Any]]
) -> Callable[[Command], Command]:
    """Add click options to a command, which receives `name=build(**their_values)`."""
    keys = [flag.split("/")[0].removeprefix("--").replace("-", "_") for flag in flags]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            built = build(**{key: values.pop(key) for key in keys})
            return command(**values, **{name: built})

        decorated: Command = bundled
        for flag, settings in reversed(list(flags.items())):
            decorated = click.option(flag, **settings)(decorated)
        return decorated

    return decorate
