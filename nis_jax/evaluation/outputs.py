"""An evaluation with its gate and its files. Their targets are checked before any work is done."""

from dataclasses import replace
from typing import Any

from etils import epath

from nis_jax.evaluation import report as pages
from nis_jax.evaluation.baselines.registry import NAMES
from nis_jax.evaluation.evaluate import Options, predict, summarize
from nis_jax.evaluation.replay import Replay, replay, summarize_replay
from nis_jax.evaluation.trec import write_trec
from nis_jax.runtime import formats, hosts, storage
from nis_jax.runtime.monitor import Monitor


def evaluate_and_write(
    options: Options, old: str | None, report: str | None, trec: str | None, monitor: Monitor
) -> dict[str, Any] | None:
    """The summary, on the first host. `old` is a run, a baseline or a name from `--scores`."""

    def check() -> None:
        if report:
            pages.check_target(epath.Path(report))
        if trec:
            formats.TREC.check_ours_or_empty(epath.Path(trec))

    hosts.on_leader(check)
    is_run = old not in NAMES and old not in options.scores
    if old in NAMES:
        options = replace(options, baselines=[*(options.baselines or ["pmip"]), old])
    elif old and is_run:
        options = replace(options, runs=[*options.runs, old])
    evaluation = replay(options, monitor) if options.engine else predict(options, monitor)

    def finish() -> dict[str, Any] | None:
        if not hosts.is_leader():
            return None
        names = {storage.absolute(run.folder.path): run.name for run in evaluation.runs}
        rival = names[storage.absolute(old)] if old and is_run else old
        if isinstance(evaluation, Replay):
            result = summarize_replay(evaluation, options.slice_by, rival)
        else:
            result = summarize(evaluation, options.slice_by, rival)
        if trec:
            write_trec(evaluation.ranked(), evaluation.selection.catalog, epath.Path(trec))
        if report:
            histories = {run.name: run.folder.record()["history"] for run in evaluation.runs}
            pages.write_evaluation(result, histories, epath.Path(report))
        return result

    return hosts.together(finish)
