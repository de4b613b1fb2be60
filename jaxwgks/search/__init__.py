"""The search for the edge length that gives any density a target error."""
