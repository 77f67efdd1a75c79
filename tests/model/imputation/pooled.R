# mice's pooled estimates for the completions of test_pooling.py. Run it in this folder.
suppressMessages({library(mice); library(jsonlite)})
heart <- read.csv("../../../examples/heart.csv", stringsAsFactors = TRUE)
completions <- lapply(1:4, function(j) {
  for (name in c("cholesterol", "sex")) heart[1:60, name] <- heart[1:60 + 60 * j, name]
  heart
})
pooled <- function(fit) {
  found <- pool(as.mira(lapply(completions, fit)))
  list(estimate = found$pooled$estimate, se = sqrt(found$pooled$t), df = found$pooled$df,
       missing_information = found$pooled$fmi, p = summary(found)$p.value)
}
write_json(list(
  logistic = pooled(function(d) glm(disease ~ age + sex + cholesterol, binomial, d, epsilon = 1e-14)),
  linear = pooled(function(d) lm(max_heart_rate ~ age + sex + cholesterol, d))
), "pooled.json", digits = 10)
