"""What R's formulas have and these lack, each with what to write in its place."""

_SPLINE = "Use a natural spline, as in ns(x, 4) or ns(x, knots=[40, 60])."
_LEVELS = 'Write C(x, ref="a") for a reference level, or C(x, levels=["a", "b"]) for an order.'
_CONDITION = 'Write a condition, as in I(x > 5) or I(g == "a" | g == "b"), or use cut(x, [5, 10]).'
_COLUMN = "Compute it as a column of the data."

NO_RANDOM_EFFECTS = (
    "There are no random effects, such as (1 | g). For errors that allow for groups of rows, "
    'pass cluster="g" (--cluster g); for an intercept in each group, add C(g). '
    'For "or", write I(a | b).'
)

FUNCTIONS = {
    "cbind": "Put the count of events before ~, and name the column of totals with trials= or "
    "--trials.",
    "Surv": "There are no survival models. Model whether the event came within a fixed time.",
    "strata": "Name the column of matched sets with matched= or --matched, or add it as C(g).",
    "cluster": "Name the column with cluster= or --cluster.",
    "Error": "For errors that allow for groups of rows, name their column with cluster=.",
    "interaction": "Write a:b, or a * b with the terms themselves.",
    **dict.fromkeys(["s", "te", "ti", "lo", "pspline", "bs", "rcs", "cr", "nsk", "lsp"], _SPLINE),
    **dict.fromkeys(["pol", "polym"], "Write poly(x, 2) for each variable."),
    **dict.fromkeys(["relevel", "fct_relevel", "reorder", "ordered", "as.ordered"], _LEVELS),
    **dict.fromkeys(["Treatment", "contr.treatment", "contr.sum", "contr.poly", "Sum"], _LEVELS),
    **dict.fromkeys(["ifelse", "if_else", "case_when"], _CONDITION),
    **dict.fromkeys(["cut2", "ntile", "quantile"], "Give the breaks, as in cut(x, [40, 60])."),
    **dict.fromkeys(["as.numeric", "as.integer", "is.na", "lag", "pmin", "pmax"], _COLUMN),
    **dict.fromkeys(["mean", "sd"], "Use center(x) or scale(x)."),
    "Q": "Put an unusual name in backticks, like `max hr`.",
}

OPERATORS = {
    "%in%": f"Formulas have no %in%. For a nested term, write a / b. {_CONDITION}",
    "$": "Formulas have no $. Write the column's own name; if it holds a $, in backticks.",
}
