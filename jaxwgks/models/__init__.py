"""Models of the classes."""
