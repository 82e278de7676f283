import json
from pathlib import Path

import numpy as np
import pytest

from nis_jax.core.catalog import Catalog, Item
from nis_jax.matching.highlights import highlights
from nis_jax.matching.index import Index

# Failures of other products, restated from public bug reports, and more names of those kinds.
# The distractors are model-written.
CASES = [
    json.loads(line)
    for kind in ("search", "loose", "name")
    for line in (Path(__file__).parent / f"{kind}-cases.jsonl").read_text("utf-8").splitlines()
]


def wanted_item(case):
    aliases = "|".join(case.get("aliases", []))
    return Item("wanted", case["title"], case.get("creator", ""), aliases=aliases)


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["query"]))
def test_the_wanted_item_is_the_likeliest(case):
    items = [wanted_item(case), *(Item(name, name) for name in case["distractors"])]
    matches = Index.of(Catalog.of(items)).matches(case["query"])
    likelihood = np.zeros(len(items))
    likelihood[matches.item] = matches.likelihood
    assert likelihood[0] > likelihood[1:].max(), likelihood


@pytest.mark.parametrize("case", CASES, ids=lambda case: ascii(case["query"]))
def test_every_kind_of_match_is_highlighted(case):
    assert highlights(case["query"], wanted_item(case))
