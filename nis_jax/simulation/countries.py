"""Where people live, and which items are in their language."""

import re
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.simulation.fields import values

MOST_LANGUAGES = 12
# Any other language gives its own code to a country, as "de" does to DE.
_COUNTRIES = {
    "ar": ("EG",),
    "en": ("US", "GB"),
    "es": ("MX", "ES"),
    "hi": ("IN",),
    "ja": ("JP",),
    "ko": ("KR",),
    "pt": ("BR",),
    "sv": ("SE",),
    "zh": ("TW",),
}


class Country(NamedTuple):
    code: str
    share: float
    """Of all people."""
    is_home: Bool[np.ndarray, " items"]
    """Whether each item is in its language."""


def countries(catalog: Catalog, chance: Float[np.ndarray, " items"]) -> list[Country]:
    """Those of the most wanted languages. Small ones get more than their share of people."""
    languages = np.array([_language(cell) for cell in catalog.fields.get("language", ())], np.str_)
    wanted = {name: chance[languages == name].sum() for name in np.unique(languages) if name}
    if not wanted:
        raise NisError("home_language needs a catalog with a language column that is not empty.")
    most_wanted = sorted(wanted, key=lambda name: -wanted[name])[:MOST_LANGUAGES]
    total = sum(np.sqrt(wanted[name]) for name in most_wanted)

    found = []
    for name in most_wanted:
        codes = _COUNTRIES.get(name, (name.upper(),))
        share = np.sqrt(wanted[name]) / total / len(codes)
        found += [Country(code, share, languages == name) for code in codes]
    return found


def favouring(
    chance: Float[np.ndarray, "*days items"], is_home: Bool[np.ndarray, " items"], share: float
) -> Float[np.ndarray, "*days items"]:
    """The chances of someone who keeps to their own language for that share of searches."""
    at_home = chance * is_home
    return (1 - share) * chance + share * at_home / at_home.sum(axis=-1, keepdims=True)


def _language(cell: str | None) -> str:
    """The first one listed, without its region: "en" for "en-GB"."""
    listed = values(cell)
    return re.split("[-_]", listed[0].lower())[0] if listed else ""
