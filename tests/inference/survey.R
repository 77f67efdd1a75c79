# Writes survey.json: R's answers for the table that `survey_table` in test_surveys.py makes.
# Usage: Rscript survey.R TABLE.csv
library(survey)
d <- read.csv(commandArgs(TRUE)[1])
exact <- glm.control(epsilon = 1e-14, maxit = 100)

answers <- function(formula, family, ids, strata, keep = TRUE) {
  design <- svydesign(ids, strata = strata, weights = ~w, data = d, nest = TRUE)
  design <- design[which(rep_len(keep, nrow(d))), ]
  fit <- suppressWarnings(svyglm(formula, design, family = family, control = exact))
  table <- unname(suppressWarnings(coef(summary(fit))))
  test <- regTermTest(fit, ~g)
  list(
    estimate = table[, 1], se = table[, 2], p = table[, 4],
    low = table[, 1] - qt(0.975, fit$df.residual) * table[, 2],
    df = fit$df.residual, F = c(test$Ftest), F_p = c(test$p)
  )
}

designs <- list(
  rows = list(~1, NULL), strata = list(~1, ~region),
  clusters = list(~town, NULL), nested = list(~psu, ~region)
)
cases <- list()
for (name in names(designs)) for (part in c("all", "part")) {
  keep <- if (part == "all") TRUE else with(d, (age > 60 | g == "c") & town != 4 & region != "r5")
  with_design <- function(...) answers(..., designs[[name]][[1]], designs[[name]][[2]], keep)
  cases[[paste("logistic", name, part)]] <- with_design(ill ~ x + g, quasibinomial())
  cases[[paste("linear", name, part)]] <- with_design(score ~ x + g, gaussian())
}
lines <- sapply(cases, jsonlite::toJSON, digits = I(10), auto_unbox = TRUE)
writeLines(c("{", paste0('"', names(cases), '": ', lines, collapse = ",\n"), "}"), "survey.json")
