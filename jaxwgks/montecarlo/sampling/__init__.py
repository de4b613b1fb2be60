"""What Monte Carlo methods are made of: their interface, two ways to total a grid of cells, and intervals."""
