"""An evaluation with its gate and its files. Their targets are checked before any work is done."""

from dataclasses import replace
from typing import Any

from etils import epath

from nis_jax import storage
from nis_jax.baselines.registry import NAMES
from nis_jax.evaluation import report as pages
from nis_jax.evaluation.evaluate import Request, predict, summarize
from nis_jax.evaluation.trec import write_trec
from nis_jax.monitor import Monitor
from nis_jax.training import hosts


def evaluate_and_write(
    request: Request, old: str | None, report: str | None, trec: str | None, monitor: Monitor
) -> dict[str, Any] | None:
    """The summary, on the first host. `old` is a run, a baseline or a name from `--scores`."""

    def check() -> None:
        if report:
            pages.check_target(epath.Path(report))
        if trec:
            storage.TREC.check_ours_or_empty(epath.Path(trec))

    hosts.on_leader(check)
    is_run = old not in NAMES and old not in request.scores
    if old in NAMES:
        request = replace(request, baselines=[*(request.baselines or ["pmip"]), old])
    elif old and is_run:
        request = replace(request, runs=[*request.runs, old])
    evaluation = predict(request, monitor)

    def finish() -> dict[str, Any] | None:
        if not hosts.is_leader():
            return None
        names = {storage.absolute(run.folder.path): run.name for run in evaluation.runs}
        rival = names[storage.absolute(old)] if old and is_run else old
        result, selection = summarize(evaluation, request.slice_by, rival), evaluation.selection
        if trec:
            write_trec(selection.lists, selection.catalog, evaluation.predictions, epath.Path(trec))
        if report:
            histories = {run.name: run.folder.record()["history"] for run in evaluation.runs}
            pages.write_evaluation(result, histories, epath.Path(report))
        return result

    return hosts.together(finish)
