"""Results get passed around, so they show nothing that only a few people typed, chose or are."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TypeVar

import numpy as np
from jaxtyping import UInt64

from nis_jax.dataset.counting import MIN_PEOPLE

Value = TypeVar("Value", bound=Hashable)


def widely_shared(values: Sequence[Value], person: UInt64[np.ndarray, " values"]) -> set[Value]:
    """The values that come from at least `MIN_PEOPLE` people."""
    distinct = set(zip(values, person.tolist(), strict=True))
    people = Counter(value for value, _ in distinct)
    return {value for value, count in people.items() if count >= MIN_PEOPLE}
