"""Data files with the recipes that make them again."""
