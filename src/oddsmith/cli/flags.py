"""Hand a command a group of related flags as one argument."""

import functools
import os
import shlex
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

Command = Callable[..., Any]

_TYPED = "oddsmith.typed"
_SECTIONS = {
    "options": "The model",
    "choosing": "Choosing terms",
    "analyses": "Analyses",
    "showing": "Reports and plots",
    "saving": "Saving the model",
    "reading": "Reading the file",
    "workers": "On a cluster",
}


class _BundledOption(click.Option):
    def __init__(self, declarations: list[str], bundle: str, **settings: Any) -> None:
        super().__init__(declarations, **settings)
        self.section = _SECTIONS.get(bundle, "Options")


class SectionedCommand(click.Command):
    """A command whose help lists each bundle of flags under a heading.

    It remembers its arguments as they were typed, for `typed_command`.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta[_TYPED] = list(args)
        return super().parse_args(ctx, args)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Options": []}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Options"), []).append(record)
        for heading, records in sections.items():
            with formatter.section(heading):
                formatter.write_dl(records)


def typed_command(context: click.Context) -> str:
    """The command as it was given, without the folders of its files.

    Files of one name keep as many folders as tell them apart.
    """
    words = [_split_path(word) for word in context.meta[_TYPED]]
    paths = {path or (start,) for start, path in words}

    def shortened(path: tuple[str, ...]) -> str:
        tails = (path[-size:] for size in range(1, len(path)))
        own = (t for t in tails if all(other[-len(t) :] != t for other in paths - {path}))
        return os.path.join(*next(own, path))

    typed = [start + (shortened(path) if path else "") for start, path in words]
    return shlex.join(["oddsmith", context.command.name or "", *typed])


def _split_path(word: str) -> tuple[str, tuple[str, ...]]:
    """What precedes a path, as in `--export=roc=`, and the path's parts; none if it is no path."""
    for start in [0, *(at + 1 for at, character in enumerate(word) if character == "=")]:
        path = os.path.normpath(os.path.expanduser(word[start:]))
        if os.path.isdir(os.path.dirname(path)) and os.path.basename(path):
            return word[:start], Path(os.path.abspath(path)).parts
    return word, ()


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
