"""Baselines by name."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.dataset.data import Data
from nis_jax.dataset.dataset import Dataset
from nis_jax.evaluation.baselines.kept import kept, require_extra
from nis_jax.evaluation.baselines.pmip import Pmip
from nis_jax.evaluation.baselines.ranker import Ranker, logged_order, model_ranker
from nis_jax.model import saved
from nis_jax.runtime import hosts
from nis_jax.runtime.monitor import Monitor
from nis_jax.training.config import LSTM_CHAR
from nis_jax.training.run import train
from nis_jax.training.run_folder import RunFolder

NAMES = ("pmip", "logged", "pmip-title", "lstm", "lambdamart", "lambdamart-counts", "bert")
_SPELLINGS = {"lstm-char": "lstm", "logged-order": "logged", "lightgbm": "lambdamart"}


def parse_names(names: Sequence[str]) -> list[str]:
    """Checks the names, and that their extras are installed, before any work is done."""
    wanted = [name.strip().lower().replace("_", "-") for name in names if name.strip()]
    wanted = [_SPELLINGS.get(name, name) for name in wanted if name != "none"]
    for name in wanted:
        if name not in NAMES:
            raise NisError(
                f'--baselines has "{name}"; expected some of {",".join(NAMES)}, or none.'
            )
        require_extra(name)
    return list(dict.fromkeys(wanted))


@dataclass(frozen=True)
class Baselines:
    """Trained on a run's dataset, and kept in its folder."""

    run: RunFolder
    dataset: Dataset
    monitor: Monitor
    bert_model: str
    bert_steps: int | None = None
    lstm_steps: int | None = None
    for_the_engine: bool = False
    """Whether they will rank the engine's candidates, in place of logged ones."""

    def ranker(self, name: str, catalog: Catalog) -> Ranker:
        if name == "logged":
            return logged_order
        if name == "pmip":
            return Pmip(catalog)
        if name == "pmip-title":  # With no more than the paper's model is told.
            items = len(catalog)
            return Pmip(replace(catalog, creator=[""] * items, popularity=[None] * items))
        if name.startswith("lambdamart"):
            return self._lambdamart(name, catalog)
        return self._lstm(catalog) if name == "lstm" else self._bert(catalog)

    def _lstm(self, catalog: Catalog) -> Ranker:
        name = f"lstm-{self.lstm_steps}" if self.lstm_steps else "lstm"
        folder = RunFolder(self.run.baselines / name)
        if not hosts.on_leader(folder.is_finished):
            self.monitor.notice("Training LSTM-Char.")
            config = LSTM_CHAR.updated({"training": {"steps": self.lstm_steps or 0}})
            train(Data([str(self.run.dataset())]), folder.path, config, self.monitor)
        return model_ranker(saved.load(folder.path), catalog)

    def _lambdamart(self, name: str, catalog: Catalog) -> Ranker:
        """`lambdamart-counts` has a person's counts, but not the score of their taste."""
        from nis_jax.evaluation.baselines import lambdamart

        taste = name == "lambdamart"

        def fit(folder: Path) -> None:
            self.monitor.notice("Training LambdaMART.")
            lambdamart.train(self.dataset, self.for_the_engine, taste, folder, self.monitor)

        name += "-engine" * self.for_the_engine
        settings = {"features": [feature.name for feature in self.dataset.statistics.schema]}
        with kept(self.run.baselines / name, settings, fit) as folder:
            return lambdamart.LambdaMart(folder, self.dataset, catalog, taste)

    def _bert(self, catalog: Catalog) -> Ranker:
        from nis_jax.evaluation.baselines import bert

        def fit(folder: Path) -> None:
            self.monitor.notice("Fine-tuning the BERT re-ranker.")
            bert.train(self.dataset, self.bert_model, self.bert_steps, folder, self.monitor)

        settings = {"model": self.bert_model, "steps": self.bert_steps}
        with kept(self.run.baselines / "bert", settings, fit) as folder:
            return bert.Bert(folder, catalog)
