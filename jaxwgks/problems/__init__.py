"""`Problem`, its files, and the scikit-learn-style functions that make one."""
