"""Run and qrels files on which trec_eval gives our figures."""

from urllib.parse import quote

import numpy as np
from etils import epath

from nis_jax import storage
from nis_jax.baselines.ranker import Prediction
from nis_jax.catalog import Catalog
from nis_jax.features.lists import Lists
from nis_jax.metrics.ranking import is_measurable, ranked_order


def write_trec(
    lists: Lists, catalog: Catalog, predictions: dict[str, Prediction], folder: epath.Path
) -> None:
    """Scores are written as reversed ranks, because trec_eval would break ties in its own way.

    IDs are percent-encoded, so no item is named like the stand-ins that start with `!`.
    """
    measurable = is_measurable(lists)
    pairs = np.flatnonzero(measurable[lists.owner])
    queries = np.array(
        [f"{s:016x}-{t}" for s, t in zip(lists.session, lists.turn, strict=True)], object
    )
    documents = np.array([quote(item_id, safe=":") for item_id in catalog.item_id], object)
    query, rank = queries[lists.owner[pairs]], (lists.position[pairs] + 1).tolist()

    with storage.scratch() as staged:
        with (staged / "qrels.txt").open("w") as file:
            rows = zip(
                query, documents[lists.item[pairs]], lists.label[pairs].tolist(), strict=True
            )
            file.writelines(f"{q} 0 {document} {label:d}\n" for q, document, label in rows)
            for index in np.flatnonzero(lists.missed):
                file.writelines(
                    f"{queries[index]} 0 !missed{n} 1\n" for n in range(lists.missed[index])
                )
        for name, prediction in predictions.items():
            tag = quote(name, safe="")
            ranked = documents[lists.item[ranked_order(lists, prediction.relevance)[pairs]]]
            with (staged / f"{tag}.run").open("w") as file:
                lines = zip(query, ranked, rank, strict=True)
                file.writelines(f"{q} Q0 {document} {r} {-r} {tag}\n" for q, document, r in lines)
                empty = queries[measurable & (lists.length == 0)]
                file.writelines(f"{q} Q0 !nothing 1 -1 {tag}\n" for q in empty)
        storage.TREC.publish(staged, folder, {})
