"""Ways to compute the same network faster. None of them changes a score."""
