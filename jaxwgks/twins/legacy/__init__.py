"""The trees of format version 3, whose leaves hold real values. Stored files replay through them; nothing fits them."""
