"""Response data: reading it, its labels, and the built-in data sets."""
