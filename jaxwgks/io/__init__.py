"""Files, in terms of arrays and dicts. The objects that they hold own their schemas."""
