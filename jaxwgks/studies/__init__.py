"""Experiments that fit many classifiers: learning curves, and those of the two papers."""
