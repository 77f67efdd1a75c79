"""What was asked of a fit, and which requests go together."""

from dataclasses import dataclass
from typing import Literal, get_args

from oddsmith.design.columns import Level
from oddsmith.errors import OddsmithError, listing
from oddsmith.model.penalty import Penalty

Kind = Literal["logistic", "linear", "ordinal"]
WeightKind = Literal["frequency", "sampling", "precision"]
Impute = int | Literal["fill"]  # the number of completions
Covariance = Literal["model", "hc0", "hc1", "hc2", "hc3"]

MOST_COMPLETIONS = 1_000


@dataclass(frozen=True)
class Options:
    kind: Kind
    baseline: Level | None = None
    event: Level | None = None
    # Columns of the table. One that was passed as an array is named "(weights)" and so on.
    weights: str | None = None
    offset: str | None = None
    trials: str | None = None
    cluster: str | None = None
    weight_kind: WeightKind = "frequency"
    cov: Covariance = "model"
    firth: bool = False
    penalty: Penalty | None = None
    array_width: int | None = None  # of X, if it came as an array with no names
    strata: str | None = None  # a column, as `cluster` is
    subset: str | None = None  # the condition that rows must meet, or "(subset)"
    matched: str | None = None  # the column of the sets
    order: tuple[Level, ...] | None = None  # of an ordinal outcome's classes, if it was given
    class_weight: Literal["balanced"] | None = None  # if so, `weights` holds the result
    impute: Impute | None = None
    auxiliary: tuple[str, ...] = ()  # columns that only help to impute
    seed: int = 0
    min_count: int | None = None

    def __post_init__(self) -> None:
        if self.class_weight is not None:
            require_choice("class_weight", self.class_weight, ("balanced",))
        require_choice("weight_kind", self.weight_kind, get_args(WeightKind))
        require_choice("cov", self.cov, get_args(Covariance))
        is_imputed = self.impute not in (None, "fill")
        if is_imputed and not (
            _is_count(self.impute, 2) and int(self.impute or 0) <= MOST_COMPLETIONS
        ):
            raise OddsmithError(
                f"impute is {self.impute!r}. Give a number of completions from 2 to "
                f'{MOST_COMPLETIONS:,}, such as 20, or "fill".'
            )
        if not _is_count(self.seed, 0):
            raise OddsmithError(f"seed is {self.seed!r}, but it must be a whole number from 0 up.")
        if self.min_count is not None and not _is_count(self.min_count, 1):
            raise OddsmithError(
                f"min_count is {self.min_count!r}, but it must be a whole number from 1 up."
            )
        has_other_weights = self.weight_kind != "frequency"
        conflicts = {
            "Give baseline or event, not both.": None not in (self.baseline, self.event),
            "With trials, the successes are the event. Leave out baseline and event.": (
                self.trials and (self.baseline, self.event) != (None, None)
            ),
            f"weight_kind={self.weight_kind!r} needs weights. Name their column.": (
                has_other_weights and not self.weights
            ),
            "Trials go with frequency weights only. Give one row for each trial instead.": (
                self.trials and has_other_weights
            ),
            "Firth's correction is a penalty of its own. Leave out firth, or ridge and lasso.": (
                self.firth and self.penalty
            ),
            "A penalised fit has no standard errors. Leave out cov, cluster and strata.": (
                self.penalty and (self.cov != "model" or self.cluster or self.strata)
            ),
            'strata belong to a survey. Give its weights too, with weight_kind="sampling".': (
                self.strata and not self.is_survey
            ),
            "With strata, the errors follow from the survey's design. Leave out cov.": (
                self.strata and self.cov != "model"
            ),
            "Matched sets take no weights, trials, cluster, cov, firth or penalty: the likelihood "
            "is the exact one of whole sets. Leave those out.": (
                self.matched
                and (self.weights or self.trials or self.is_robust or self.firth or self.penalty)
            ),
            'Precision weights belong to linear models. Use weight_kind="sampling".': (
                self.weight_kind == "precision" and self.kind != "linear"
            ),
            "Firth's correction is for logistic models. Leave out firth.": (
                self.firth and self.kind != "logistic"
            ),
            "impute would ignore the matched sets, and so weaken the odds ratios. Impute with the "
            "matching variables elsewhere, and combine the fits with pool.": (
                self.matched and self.impute
            ),
            "auxiliary columns serve multiple imputation. Ask for it too, as with impute=20.": (
                self.auxiliary and not is_imputed
            ),
        }
        for message, applies in conflicts.items():
            if applies:
                raise OddsmithError(message)

    @property
    def columns(self) -> list[str]:
        """The columns that have a role other than response or predictor."""
        roles = self.weights, self.offset, self.trials, self.cluster, self.strata, self.matched
        return [name for name in roles if name]

    @property
    def is_survey(self) -> bool:
        return self.weight_kind == "sampling"

    @property
    def is_robust(self) -> bool:
        """Whether the standard errors come from a sandwich."""
        return self.cov != "model" or bool(self.cluster) or self.is_survey

    @property
    def why_no_criteria(self) -> str | None:
        """Why AIC, BIC and likelihood-ratio tests are not valid here, if they are not."""
        if self.is_survey:
            return "sampling weights give no true likelihood"
        if self.cluster:
            return "rows in a cluster are not independent, as the likelihood assumes"
        return "Firth's estimates do not maximise the likelihood" if self.firth else None


def _is_count(value: object, least: int) -> bool:
    return type(value) is int and least <= value < 2**64


def require_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise OddsmithError(f"{option} is {value!r}, but it must be one of {listing(choices)}.")
