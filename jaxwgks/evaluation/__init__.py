"""Scores models against the truth that a `Problem` knows."""
