"""A twin of a real table: p(x) from one decision tree a column, and p(y | x) from a fitted classifier.

The two are modelled apart, so the posterior is exact for any kind of column, and a poor p(x) cannot invent signal.
Only `training` needs scikit-learn. The rest is NumPy, so that a stored twin replays without it.
"""
