"""This package is frozen: it holds all that the rows of a recipe, or of a seeded `make_*` call, depend on.

Code here may be made faster, and may gain cases, but what it gives for an input that a release accepted must
never change. `tests/test_released.py` and the recipes in `tests/stored/` hold it to that.
"""
