"""Hand a command a group of related flags as one argument."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import click

Command = Callable[..., Any]

_SECTIONS = {
    "options": "The model",
    "choosing": "Choosing terms",
    "analyses": "Analyses",
    "showing": "Reports and plots",
    "reading": "Reading the file",
    "workers": "On a cluster",
}


class _BundledOption(click.Option):
    def __init__(self, declarations: list[str], bundle: str, **settings: Any) -> None:
        super().__init__(declarations, **settings)
        self.section = _SECTIONS.get(bundle, "Options")


class SectionedCommand(click.Command):
    """A command whose help lists each bundle of flags under a heading."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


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
            decorated = click.option(flag, cls=_BundledOption, bundle=name, **settings)(decorated)
        return decorated

    return decorate
