"""The flags that make an `Analysis`, and export its tables."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import click

from oddsmith.cli import variable_flags
from oddsmith.cli.flags import bundle
from oddsmith.fit.fit import Fit
from oddsmith.inference.coefficients import slope_names
from oddsmith.inference.wald import quantile_for
from oddsmith.io.tables import open_table
from oddsmith.report.analysis import Analysis, AnalysisOptions
from oddsmith.report.interval_methods import INTERVALS
from oddsmith.report.tables.catalogue import TABLES, named_table
from oddsmith.report.tables.export import EXTENSIONS, FOR_READING, checked_extension, export
from oddsmith.validation.optimism import MOST_SAMPLES


@dataclass(frozen=True)
class AnalysisFlags:
    options: AnalysisOptions
    exports: tuple[tuple[str | None, str], ...]  # a table's name, or None for the main one; a file

    def check(self, *, has_pictures: bool, has_draws: bool) -> None:
        """Refuse flags that nothing would use.

        `has_pictures` says that there is a report or a plot; `has_draws`, that one of those or a
        bootstrap may take a seed.
        """
        asked, tables = self.options, {name for name, _ in self.exports}
        is_split = asked["folds"] or asked["holdout"]
        has_draws |= bool(is_split or asked["validate"] or tables & {"optimism", "repeats"})
        is_scored = asked["test"] or is_split or "metrics" in asked["tables"]
        takes_threshold = is_scored or has_pictures or tables & {"metrics", "confusion"}
        for flag, is_idle, remedy in [
            ("--export contrasts", "contrasts" in tables and not asked["contrasts"], "--contrast"),
            (
                "--label",
                asked["labels"] and "publication" not in (*tables, *asked["tables"]),
                "--publication, or --export of that table",
            ),
            ("--export effects", "effects" in tables and not asked["effects"], "--effect"),
            ("--export risks", "risks" in tables and not asked["risks"], "--risks"),
            ("--export subgroups", "subgroups" in tables and not asked["subgroups"], "--subgroups"),
            (
                "--threshold",
                asked["threshold"] is not None and not takes_threshold,
                "--metrics, --test or --cross-validate",
            ),
            (
                "--seed",
                "seed" in asked and not has_draws,
                "--cross-validate, --validate, --holdout, --stability or --impute",
            ),
        ]:
            if is_idle:
                raise click.UsageError(f"{flag} needs {remedy}.")

    def try_on(self, full: Fit) -> None:
        """Try what is quick on the full model, so that a slip does not cost a whole search."""
        asked, test = self.options, self.options["test"]
        full.analysis(threshold=asked["threshold"])
        if asked["per"]:
            full.table(per=asked["per"])
        variable_flags.check_names(asked, full)
        if asked["contrasts"]:
            full.contrast(asked["contrasts"])
        if test and not os.path.exists(os.path.expanduser(test)) and test != "-":
            _ = open_table(test).names  # for its message, which suggests a name

    def analysis_of(self, fit: Fit, *, include_rows: bool) -> Analysis:
        # Nobody can know beforehand which terms a search will keep.
        kept, per = slope_names(fit.model), self.options["per"]
        if isinstance(per, Mapping):
            per = {name: step for name, step in per.items() if name in kept}
        asked = self.options | variable_flags.about_kept(self.options, fit)
        return fit.analysis(**asked | {"per": per, "include_rows": include_rows})

    def write(self, analysis: Analysis) -> None:
        write_exports(analysis, self.exports)


def write_exports(analysis: Analysis, exports: Iterable[tuple[str | None, str]]) -> None:
    """Every table is computed before any is written."""
    for table, path in [(named_table(analysis, name), path) for name, path in exports]:
        export(table, path)


def _gathered(**flags: Any) -> AnalysisFlags:
    quantile_for(flags["level"])
    for name in ("folds", "repeats"):
        if flags[name] and not flags["cross_validate"]:
            raise click.UsageError(f"--{name} needs --cross-validate.")
    if flags["holdout"] and flags["test"]:
        raise click.UsageError("Give --test or --holdout, not both.")
    for _, path in flags["export"]:
        checked_extension(path)
    options = AnalysisOptions(
        level=flags["level"],
        ci=flags["ci"],
        per=_steps(flags["per"]),
        threshold=flags["threshold"],
        test=flags["test"],
        folds=(flags["folds"] or 10) if flags["cross_validate"] else None,
        repeats=flags["repeats"],
        holdout=flags["holdout"],
        validate=flags["validate"],
        tables=[name for name in TABLES if TABLES[name].help and flags[name.replace("-", "_")]],
        contrasts=flags["contrast"] or None,
        labels=dict(flags["label"]) or None,
    )
    options |= variable_flags.requests(flags)
    if flags["seed"] is not None:
        options["seed"] = flags["seed"]
    return AnalysisFlags(options, flags["export"])


def _steps(given: tuple[tuple[str, Any], ...]) -> Any:
    steps = dict(given)
    if "" in steps and len(steps) > 1:
        raise click.UsageError("--per iqr is for every term. For some, write --per age=iqr.")
    return steps.get("", steps)


def _step(text: str) -> tuple[str, float | str]:
    name, _, step = text.rpartition("=")
    if step.strip().lower() == "iqr":
        return name.strip(), "iqr"
    try:
        return name.strip(), float(step if name else "")
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a term and a step, as age=10 is.") from None


def destination(text: str) -> tuple[str | None, str]:
    name, is_named, path = text.partition("=")
    if not is_named or "/" in name:
        return "publication" if text.lower().endswith(FOR_READING) else None, text
    if name not in TABLES:
        raise click.BadParameter(f"There is no table {name!r}. Choose from {', '.join(TABLES)}.")
    return name, path


def _label(text: str) -> tuple[str, str]:
    name, is_named, label = text.partition("=")
    if not is_named:
        raise click.BadParameter(f'{text!r} is not a name and a label, as "age=Age, years" is.')
    return name.strip(), label


LABEL_FLAG: dict[str, Any] = {
    "type": _label,
    "multiple": True,
    "metavar": "NAME=TEXT",
    "help": 'What a paper\'s table calls a variable, as in "age=Age, years".',
}


def _switch(text: str) -> dict[str, Any]:
    return {"is_flag": True, "help": text}


analysis_flags = bundle(
    "analyses",
    _gathered,
    {
        "--level": {"type": float, "default": 0.95, "help": "The confidence level (0.95)."},
        "--ci": {
            "type": click.Choice(list(INTERVALS), case_sensitive=False),
            "help": "The kind of interval. By default wald; after --select, selective, which "
            "allows for the search. profile also gives likelihood-ratio tests.",
        },
        "--per": {
            "type": _step,
            "multiple": True,
            "metavar": "TERM=STEP",
            "help": "Report a term per another step, as in age=10, age=-5 or age=iqr. Alone, iqr "
            "is for every term.",
        },
        **{f"--{name}": _switch(table.help) for name, table in TABLES.items() if table.help},
        **variable_flags.FLAGS,
        "--contrast": {
            "multiple": True,
            "metavar": "TEXT",
            "help": 'Test a combination of coefficients, as in "a - b". Several are also tested '
            "at once.",
        },
        "--test": {"metavar": "FILE", "help": "Show the performance on the rows of this file."},
        "--cross-validate": _switch("Show cross-validated performance, repeating any search."),
        "--folds": {"type": click.IntRange(2), "metavar": "N", "help": "Use N folds (10)."},
        "--repeats": {
            "type": click.IntRange(2, 1_000),
            "metavar": "N",
            "help": "Cross-validate N times, and show the spread.",
        },
        "--holdout": {
            "type": click.FloatRange(0.01, 0.9),
            "metavar": "SHARE",
            "help": "Show the performance on this share of the rows, by a fit without them.",
        },
        "--validate": {
            "type": click.IntRange(2, MOST_SAMPLES),
            "metavar": "N",
            "help": "Correct the performance for optimism, by N bootstrap samples.",
        },
        "--seed": {
            "type": click.IntRange(0),
            "metavar": "N",
            "help": "Draw other folds, imputations and bootstrap samples (0).",
        },
        "--threshold": {"type": float, "help": "Predict the event above this probability (0.5)."},
        "--label": LABEL_FLAG,
        "--export": {
            "type": destination,
            "multiple": True,
            "metavar": "[TABLE=]FILE",
            "help": f"Write a table as {', '.join(EXTENSIONS)}. The first three get the odds "
            f"ratios, and the rest the publication table, unless TABLE is one of "
            f"{', '.join(TABLES)}.",
        },
    },
)
