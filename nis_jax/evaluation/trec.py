"""Run and qrels files on which trec_eval gives our figures."""

from collections import Counter
from collections.abc import Iterator
from urllib.parse import quote

import numpy as np
from etils import epath

from nis_jax.core.catalog import Catalog
from nis_jax.core.lists import Lists
from nis_jax.runtime import formats, storage


def write_trec(ranked: dict[str, Lists], catalog: Catalog, folder: epath.Path) -> None:
    """`ranked` has each ranker's lists for the same requests, best first.

    Scores are written as reversed ranks, because trec_eval would break ties in its own way. IDs
    are percent-encoded, so no item is named like the stand-ins that start with `!`.
    """
    first = next(iter(ranked.values()))
    queries = [f"{s:016x}-{t}" for s, t in zip(first.session, first.turn, strict=True)]
    documents = [quote(item_id, safe=":") for item_id in catalog.item_id]

    def pairs(lists: Lists) -> Iterator[tuple[str, str, int, bool]]:
        columns = lists.owner, lists.item, lists.position, lists.label
        for owner, item, place, label in zip(*(each.tolist() for each in columns), strict=True):
            yield queries[owner], documents[item], place + 1, label

    with storage.scratch() as staged:
        judged = {(q, item): label for each in ranked.values() for q, item, _, label in pairs(each)}
        known = Counter(query for (query, _), label in judged.items() if label)
        wanted = (first.count(first.label) + first.missed).tolist()
        for query, count in zip(queries, wanted, strict=True):
            judged |= {(query, f"!missed{n}"): True for n in range(count - known[query])}
        with (staged / "qrels.txt").open("w") as file:
            file.writelines(f"{q} 0 {item} {label:d}\n" for (q, item), label in judged.items())
        for name, lists in ranked.items():
            tag = quote(name, safe="")
            with (staged / f"{tag}.run").open("w") as file:
                file.writelines(f"{q} Q0 {item} {r} {-r} {tag}\n" for q, item, r, _ in pairs(lists))
                empty = (queries[number] for number in np.flatnonzero(lists.length == 0))
                file.writelines(f"{query} Q0 !nothing 1 -1 {tag}\n" for query in empty)
        formats.TREC.publish(staged, folder, {})
