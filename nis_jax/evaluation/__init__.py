"""Rankers side by side."""
