"""Prefixes and items as the arrays that the scorer reads. NumPy only."""
