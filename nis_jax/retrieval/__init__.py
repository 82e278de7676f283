"""From a prefix to its candidates."""
