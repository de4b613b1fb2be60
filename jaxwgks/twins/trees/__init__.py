"""A twin of any table: p(x) column by column from regressions and trees, and p(y | x) from stacked classifiers.

`grid`, `pieces`, `marginal`, `terms`, `tree`, `features` and `model` hold what is stored, and use it
without scikit-learn. `reading`, `relations`, `bounds`, `growing`, `regression`, `feature_fit`, `boosting`,
`score_fit` and `fit` find it.
"""
