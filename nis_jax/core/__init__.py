"""What every other part speaks of: text, items, requests, lists and errors. NumPy only."""
