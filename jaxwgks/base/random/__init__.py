"""Random bits, and the values made from them. Stored rows rest on these, so their results must never change."""
