"""Problems with a known Bayes error, their transforms, and their rows."""
