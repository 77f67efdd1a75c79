"""Ridge and lasso fits: `problem` poses one, `solver` solves it, and `path` chooses its strength.

Inside this package the columns are centred and have unit variance, the loss is a mean over the
rows, and with over two classes every class has a row of coefficients, the baseline included.
"""
