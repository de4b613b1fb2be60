"""Sources of labelled rows, and the one that draws them from densities around centres."""
