"""The `oddsmith` command. Results go to standard output, and all else to standard error."""

import io
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.report.document import printable
from oddsmith.report.progress_line import showing_progress
from oddsmith.version import __version__

_MODULES = {
    "logistic": "regression",
    "ordinal": "regression",
    "linear": "regression",
    "describe": "describe",
    "evaluate": "evaluate",
    "predict": "predict",
    "images": "image_command",
}


class _StandardOutput(io.FileIO):
    """Writes every byte, or says why it cannot. Python's own may drop some without a word."""

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[super().write(rest) or 0 :]
        except BrokenPipeError:  # as under `| head`; click ends quietly
            raise
        except OSError as error:
            raise click.ClickException(
                f"Cannot write to standard output: {error.strerror}."
            ) from None
        return len(data)


def _guard_standard_output() -> None:
    stream = sys.stdout
    if stream is not sys.__stdout__ or not isinstance(stream, io.TextIOWrapper):
        return
    stream.reconfigure(errors="backslashreplace")  # for a console that lacks a character
    if not stream.isatty():
        raw: Any = _StandardOutput(stream.fileno(), "w", closefd=False)
        sys.stdout = io.TextIOWrapper(raw, stream.encoding, stream.errors, write_through=True)


class _Commands(click.Group):
    def main(self, *arguments: Any, **settings: Any) -> Any:
        _guard_standard_output()
        # On Windows click would expand a quoted glob, and a formula's * with it.
        return super().main(*arguments, windows_expand_args=False, **settings)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = _MODULES.get(cmd_name)
        return getattr(import_module(f"oddsmith.cli.{module}"), cmd_name) if module else None

    def invoke(self, ctx: click.Context) -> Any:
        with warnings.catch_warnings(), showing_progress():
            warnings.simplefilter("default", OddsmithWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except OddsmithError as error:
                raise click.ClickException(printable(str(error))) from None
            except MemoryError:
                raise click.ClickException(
                    "There is not enough memory. Use fewer columns, or stream with --memory."
                ) from None


def _show_warning(message: Warning | str, *_where: Any, **_how: Any) -> None:
    click.echo(f"Warning: {printable(str(message))}", err=True)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="oddsmith")
def main() -> None:
    """Fit logistic and linear regressions to a table, and choose the best model.

    \b
    Examples:
      oddsmith logistic heart.csv "disease ~ ."
      oddsmith logistic heart.csv "disease ~ ." --select bic --save heart.json
      oddsmith predict heart.json new_patients.csv -o scored.csv
      oddsmith images photos/ --features timm/resnet18.a1_in1k
    """
