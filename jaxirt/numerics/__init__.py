"""Numerical tools that know nothing of item response theory."""
