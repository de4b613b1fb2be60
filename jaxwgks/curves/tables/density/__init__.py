"""The lookup table for any density: λ over k and the error."""
