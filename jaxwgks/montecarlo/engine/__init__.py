"""Bayes errors and edge lengths for scripts: checked, in float64 and in bounded memory."""
