"""Judging classifiers against the truth, and the experiments of the two papers."""
