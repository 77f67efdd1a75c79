"""Ridge and lasso fits. Each minimises, over the coefficients B,

    F(B) = L(B) + sum over k and j of (ridge (f_j B_kj)^2 / 2 + lasso f_j |B_kj|).

L is the mean loss, with gradient G and Hessian H. Inside this package the columns are centred and
have unit variance, and the factor f_j carries a coefficient back to the scale on which it is
penalised; it is 0 for the intercept. With over two classes, B has a row for every class, the
baseline included. The gap of an estimate is how far its F lies above the least.

`problem` poses a fit, `solver` solves it, and `path` goes through its strengths.
"""
