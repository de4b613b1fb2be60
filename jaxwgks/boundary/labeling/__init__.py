"""The points and labellings of boundary-length data. Stored rows rest on them, so their results must never change.

The rows also depend on the spanning tree, whose algorithm is in `jaxwgks.boundary` and is free to change, as
mathematics defines its result. It is the minimum spanning tree of the distinct rows, with the edges ordered by
their squared length to 11 digits, then by their lower end and then their higher end in the lexicographic order
of the rows. Copies of a row hang from the first. A twin's length counts the fewest cross edges of any such tree.
"""
