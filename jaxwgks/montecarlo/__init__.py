"""Errors by sampling: what is averaged, how samples are drawn, and the engine that runs and stops them."""
