"""Which items a typed prefix matches, and how well. It knows nothing of popularity."""
