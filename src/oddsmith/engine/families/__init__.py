"""One file for each family: the loss of a row as a function of its linear predictors."""
