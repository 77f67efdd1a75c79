"""The flags that ask more of a fit than its summary: tests, effects, metrics and exports."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import click
import pandas as pd

from oddsmith.cli.flags import bundle
from oddsmith.fit.effects import Method
from oddsmith.fit.fit import Fit
from oddsmith.fit.performance import Evaluation
from oddsmith.inference.coefficients import odds_ratio_table, slope_names
from oddsmith.inference.wald import quantile_for
from oddsmith.io.tables import open_table
from oddsmith.report.document import Content
from oddsmith.report.tables.export import checked_extension, export
from oddsmith.report.text import table_summaries as shown

_TABLES: dict[str, Callable[["_Results"], pd.DataFrame | pd.Series]] = {
    "coefficients": lambda found: found.coefficients,
    "odds-ratios": lambda found: odds_ratio_table(found.fit._model, found.coefficients),
    "term-tests": lambda found: found.fit.term_tests(),
    "contrasts": lambda found: found.fit.contrast(found.asked.contrast, found.asked.level),
    "margins": lambda found: found.fit.marginal_effects(found.asked.level),
    "importance": lambda found: found.fit.importance(),
    "vif": lambda found: found.fit.vif(),
    "influence": lambda found: _numbered(found.fit.influence()),
    "residuals": lambda found: _numbered(found.fit.residuals()),
    "metrics": lambda found: found.all_metrics(),
    "confusion": lambda found: found.fairest.confusion_matrix(),
    "roc": lambda found: found.fairest.roc(),
    "calibration": lambda found: found.fairest.calibration(level=found.asked.level),
}


class Analysed(NamedTuple):
    document: list[Content]  # the fit's summary, then each analysis
    record: dict[str, Any]  # to add to its JSON


@dataclass(frozen=True)
class Analyses:
    level: float
    ci: Method
    per: tuple[tuple[str, float], ...]
    term_tests: bool
    contrast: tuple[str, ...]
    margins: bool
    importance: bool
    vif: bool
    influence: bool
    metrics: bool
    test: str | None
    cross_validate: bool
    calibration: bool
    folds: int | None
    seed: int | None
    threshold: float | None
    export: tuple[tuple[str | None, str], ...]

    def __post_init__(self) -> None:
        quantile_for(self.level)
        tables = {name for name, _ in self.export}
        scores = self.metrics or self.test or self.cross_validate
        for flag, is_idle, remedy in [
            ("--folds", self.folds and not self.cross_validate, "--cross-validate"),
            ("--export contrasts", "contrasts" in tables and not self.contrast, "--contrast"),
            (
                "--threshold",
                self.threshold is not None and not (scores or tables & {"metrics", "confusion"}),
                "--metrics, --test or --cross-validate",
            ),
        ]:
            if is_idle:
                raise click.UsageError(f"{flag} needs {remedy}.")
        for _, path in self.export:
            checked_extension(path)

    def check(self, full: Fit) -> None:
        """Try what is quick on the full model, so that a slip does not cost a whole search."""
        if self.per:
            full.table(per=dict(self.per))
        if self.contrast:
            full.contrast(self.contrast)
        if self.test and not os.path.exists(os.path.expanduser(self.test)) and self.test != "-":
            open_table(self.test).read([])  # for its message, which suggests a name

    def apply(self, fit: Fit) -> Analysed:
        """Run the analyses, and then write the exports."""
        found = _Results(self, fit, {})
        document = fit._document(self.level, self.ci, found.coefficients)
        record: dict[str, Any] = {"table": found.coefficients, "level": self.level, "ci": self.ci}
        for key, value, content in [*found.of_terms(), *found.of_predictions()]:
            record[key] = value
            document += content
        main = "coefficients" if fit._model.classes is None else "odds-ratios"
        for table, path in [(found.table(name or main), path) for name, path in self.export]:
            export(table, path)
        return Analysed(document, record)


_Section = tuple[str, Any, list[Content]]  # a JSON key, its value, and the text


@dataclass(frozen=True)
class _Results:
    """Each table is computed once, whether it is shown, exported or both."""

    asked: Analyses
    fit: Fit
    tables: dict[str, Any]

    def table(self, name: str) -> Any:
        if name not in self.tables:
            self.tables[name] = _TABLES[name](self)
        return self.tables[name]

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        # Nobody can know beforehand which terms a search will keep.
        kept = slope_names(self.fit._model)
        per = {name: step for name, step in self.asked.per if name in kept}
        return self.fit.table(self.asked.level, self.asked.ci, per=per)

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """Those asked for, the fairest last; with none, that of the training rows."""
        asked, fit, found = self.asked, self.fit, {}
        threshold = 0.5 if asked.threshold is None else asked.threshold
        if asked.metrics or not (asked.cross_validate or asked.test):
            found["metrics"] = fit.evaluate(threshold=threshold)
        if asked.cross_validate:
            folds, seed = asked.folds or 10, asked.seed or 0
            found["cross_validation"] = fit.out_of_fold(folds, seed=seed, threshold=threshold)
        if asked.test:
            found["test_metrics"] = fit.evaluate(asked.test, threshold=threshold)
        return found

    @property
    def fairest(self) -> Evaluation:
        return [*self.evaluations.values()][-1]

    def all_metrics(self) -> pd.DataFrame:
        columns = [each.metrics(self.asked.level) for each in self.evaluations.values()]
        return pd.concat(columns, axis=1).rename_axis("metric")

    def of_terms(self) -> Iterator[_Section]:
        asked, table = self.asked, self.table
        if asked.term_tests:
            yield "term_tests", table("term-tests"), shown.tests_summary(table("term-tests"))
        if asked.contrast:
            each = table("contrasts")
            joint = self.fit.wald_test(asked.contrast) if len(each) > 1 else None
            yield "contrasts", each, shown.contrast_summary(each, joint, asked.level)
            if joint is not None:
                yield "wald_test", joint, []
        if asked.margins:
            text = shown.margins_summary(self.fit._model, table("margins"), asked.level)
            yield "marginal_effects", table("margins"), text
        if asked.importance:
            yield "importance", table("importance"), shown.importance_summary(table("importance"))
        if asked.vif:
            yield "vif", table("vif"), shown.vif_summary(table("vif"))
        if asked.influence:
            top = shown.most_influential(table("influence"))
            yield "most_influential", top, shown.influence_summary(top)

    def of_predictions(self) -> Iterator[_Section]:
        asked = self.asked
        if asked.metrics or asked.cross_validate or asked.test:
            for key, evaluation in self.evaluations.items():
                metrics = evaluation.metrics(asked.level)
                record = metrics.to_dict() | {"rows": metrics.name, "notes": metrics.attrs["notes"]}
                if self.fit._model.classes is not None:
                    record["confusion"] = evaluation.confusion_matrix().to_numpy()
                yield key, record, shown.assessment_summary(evaluation._assessment, asked.level)
        if asked.calibration:
            table, basis = self.table("calibration"), self.fairest._assessment.basis
            yield "calibration", table, shown.calibration_summary(table, basis, asked.level)


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Count the rows of a file from 1, as messages do."""
    return table.set_axis(table.index + 1).reset_index(names="row")


def _step(text: str) -> tuple[str, float]:
    name, _, step = text.rpartition("=")
    try:
        return name.strip(), float(step if name else "")
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a term and a step, as age=10 is.") from None


def _destination(text: str) -> tuple[str | None, str]:
    name, is_named, path = text.partition("=")
    if not is_named or "/" in name:
        return None, text
    if name not in _TABLES:
        raise click.BadParameter(f"There is no table {name!r}. Choose from {', '.join(_TABLES)}.")
    return name, path


def _switch(text: str) -> dict[str, Any]:
    return {"is_flag": True, "help": text}


analysis_flags = bundle(
    "analyses",
    Analyses,
    {
        "--level": {"type": float, "default": 0.95, "help": "The confidence level (0.95)."},
        "--ci": {
            "type": click.Choice(["wald", "profile"], case_sensitive=False),
            "default": "wald",
            "help": "Wald intervals, or profile-likelihood ones with likelihood-ratio tests.",
        },
        "--per": {
            "type": _step,
            "multiple": True,
            "metavar": "TERM=STEP",
            "help": "Report a term per several units, as in age=10.",
        },
        "--term-tests": _switch("Test each term as a whole."),
        "--contrast": {
            "multiple": True,
            "metavar": "TEXT",
            "help": 'Test a combination of coefficients, as in "a - b". Several are also tested '
            "at once.",
        },
        "--margins": _switch("Show average marginal effects."),
        "--importance": _switch("Rank the terms, free of their units."),
        "--vif": _switch("Show variance inflation factors."),
        "--influence": _switch("Show the most influential rows."),
        "--metrics": _switch("Show the performance on the training rows."),
        "--test": {"metavar": "FILE", "help": "Show the performance on the rows of this file."},
        "--cross-validate": _switch("Show cross-validated performance, repeating any search."),
        "--calibration": _switch("Show observed against predicted risk, in ten groups."),
        "--folds": {"type": click.IntRange(2), "metavar": "N", "help": "Use N folds (10)."},
        "--seed": {
            "type": click.IntRange(0),
            "metavar": "N",
            "help": "Draw other folds and bootstrap samples (0).",
        },
        "--threshold": {"type": float, "help": "Predict the event above this probability (0.5)."},
        "--export": {
            "type": _destination,
            "multiple": True,
            "metavar": "[TABLE=]FILE",
            "help": "Write the main table as .csv, .xlsx, .md or .tex; or one of "
            f"{', '.join(_TABLES)}.",
        },
    },
)
