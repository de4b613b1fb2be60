"""Class-boundary length: the share of minimum-spanning-tree edges that join different classes."""
