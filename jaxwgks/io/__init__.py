"""Reads and writes files as arrays and dicts. What the fields of a file mean is up to the object that it holds."""
