"""The `oddsmith` command. Results go to standard output, and all else to standard error."""

import warnings
from importlib import import_module
from typing import Any

import click

from oddsmith.errors import OddsmithError, OddsmithWarning
from oddsmith.report.document import printable
from oddsmith.report.progress_line import showing_progress

_MODULES = {
    "logistic": "regression",
    "linear": "regression",
    "predict": "predict",
    "images": "image_command",
}


class _Commands(click.Group):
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
@click.version_option(package_name="oddsmith")
def main() -> None:
    """Fit logistic and linear regressions to a table, and choose the best model.

    \b
    Examples:
      oddsmith logistic heart.csv "disease ~ ."
      oddsmith logistic heart.csv "disease ~ ." --select bic --save heart.json
      oddsmith predict heart.json new_patients.csv -o scored.csv
      oddsmith images photos/ --features timm/resnet18.a1_in1k
    """
