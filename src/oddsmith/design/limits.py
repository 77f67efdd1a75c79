"""Limits on what a formula may ask for, set well above real use. Past them we refuse at once."""

FORMULA_CHARACTERS = 200_000
NESTING = 40
TERMS = 20_000
EXPANSION_STEPS = 1_000_000  # terms formed on the way, counting repeats: about two seconds
INTERACTION_ORDER = 8
DEGREE = 30  # of poly(), and the degrees of freedom of ns()
COLUMNS = 200_000  # after expansion
CLASSES = 2_000
UNPENALISED_COEFFICIENTS = 15_000  # their covariance alone takes 1.8 GB
