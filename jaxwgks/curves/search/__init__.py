"""The search for the edge length, or any other parameter, that gives a target error."""
