"""Filters as an address or a command line spells them."""

from collections.abc import Iterable

from nis_jax.core.errors import NisError


def parsed_filter(given: Iterable[str]) -> dict[str, list[str]]:
    """From `column:value` texts. The values of one column are alternatives."""
    values: dict[str, list[str]] = {}
    for text in given:
        column, _, value = text.partition(":")
        if not column or not value:
            raise NisError(f"filter is {text!r:.80}; expected COLUMN:VALUE, as in markets:DE.")
        values.setdefault(column, []).append(value)
    return values
