"""The flags that save a model, as it is or made ready for use."""

from dataclasses import dataclass
from typing import Any

import click

from oddsmith.cli.flags import bundle
from oddsmith.fit.fit import Fit
from oddsmith.fit.performance import Evaluation
from oddsmith.report.analysis import Analysis
from oddsmith.report.document import Content, Paragraph
from oddsmith.validation.assessment import assess_training


@dataclass(frozen=True)
class Saving:
    save: str | None
    shrink: bool
    save_threshold: float | dict[str, Any] | None  # or the arguments of `best_threshold`

    def check(self) -> None:
        if not self.save and (self.shrink or self.save_threshold is not None):
            raise click.UsageError("--shrink and --save-threshold need --save FILE.")

    def prepared(self, fit: Fit, analysis: Analysis) -> tuple[Fit, list[Content]]:
        """The model to save, and how it differs from the one that is shown."""
        ready, threshold, notes = fit, self.save_threshold, []
        if self.shrink:
            ready = fit.shrink(samples=analysis.validate or 200, seed=analysis.seed)
            notes.append(f"The saved model differs. {ready.model.adjustments[-1].describe()}")
        if isinstance(threshold, dict):
            threshold = _training(ready, analysis).best_threshold(**threshold)
        if threshold is not None:
            ready = ready.with_threshold(threshold)
            notes.append(f"The saved model predicts the event above a risk of {threshold:.4g}.")
        return ready, [Paragraph(notes)] if notes else []


def _training(ready: Fit, analysis: Analysis) -> Evaluation:
    """The saved model's predictions of the training rows, which it may no longer hold."""
    return Evaluation(assess_training(ready.model, analysis.rows_for("Choosing a threshold")))


def _threshold(text: str) -> float | dict[str, Any]:
    rule, _, ratio = text.strip().lower().partition("=")
    if rule in ("youden", "f1") and not ratio:
        return {"by": rule}
    try:
        return {"cost_ratio": float(ratio)} if rule == "cost" else float(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a probability, youden, f1 or cost=5.") from None


saving_flags = bundle(
    "saving",
    Saving,
    {
        "--save": {"metavar": "FILE", "help": "Save the model as JSON, to predict with."},
        "--shrink": {"is_flag": True, "help": "Shrink the saved model by its bootstrap slope."},
        "--save-threshold": {
            "type": _threshold,
            "metavar": "RULE",
            "help": "Save a threshold with it: a probability, youden, f1, or cost=5 if a missed "
            "case is as bad as 5 false alarms.",
        },
    },
)
