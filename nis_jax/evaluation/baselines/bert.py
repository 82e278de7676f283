"""A pretrained cross-encoder, fine-tuned on the logs."""

import copy
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from nis_jax.core.catalog import Catalog
from nis_jax.core.errors import NisError
from nis_jax.core.lists import Lists, read_range
from nis_jax.dataset.batches import sampled
from nis_jax.dataset.dataset import Dataset
from nis_jax.dataset.schedule import Reader, Schedule
from nis_jax.evaluation.baselines.ranker import Prediction
from nis_jax.metrics.ranking import is_measurable, ranking_metrics
from nis_jax.runtime.monitor import Monitor

LISTS_PER_STEP, CANDIDATES = 16, 4
LEARNING_RATE = 5e-5
MOST_TOKENS = 48
PAIRS_AT_ONCE = 256
VALIDATIONS = 3


def own_device() -> str:
    """Under Slurm each task has the GPU with its local number, as in JAX."""
    if not torch.cuda.is_available():
        return "cpu"
    return f"cuda:{int(os.environ.get('SLURM_LOCALID', 0)) % torch.cuda.device_count()}"


class Bert:
    """Reads the prefix, and the item's title and creator."""

    def __init__(self, name: str | Path, catalog: Catalog) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._catalog, self._device = catalog, own_device()
        try:
            self.tokenizer: Any = transformers.AutoTokenizer.from_pretrained(name)
            self.network: Any = transformers.AutoModelForSequenceClassification.from_pretrained(
                name, num_labels=1, ignore_mismatched_sizes=True, dtype=torch.float32
            ).to(self._device)
        except (OSError, ValueError) as error:
            raise NisError(
                f"--bert-model {name} could not be loaded: {str(error).splitlines()[0]} "
                "Give a Hugging Face name or a local folder."
            ) from None

    def __call__(self, lists: Lists) -> Prediction:
        """Scores each distinct pair once, and only in lists that the metrics cover."""
        wanted = np.flatnonzero(is_measurable(lists)[lists.owner])
        pairs = self.texts(lists)
        distinct = sorted({pairs[i] for i in wanted}, key=lambda pair: (len("".join(pair)), pair))
        scores: dict[tuple[str, str], float] = {}
        self.network.eval()
        with torch.inference_mode():
            for start in range(0, len(distinct), PAIRS_AT_ONCE):
                part = distinct[start : start + PAIRS_AT_ONCE]
                scores.update(zip(part, self.logits(part).tolist(), strict=True))
        return Prediction(np.array([scores.get(pair, 0.0) for pair in pairs]))

    def texts(self, lists: Lists) -> list[tuple[str, str]]:
        title, creator = self._catalog.title, self._catalog.creator
        names = [f"{title[i]} - {creator[i]}" if creator[i] else title[i] for i in lists.item]
        return list(zip(lists.prefix[lists.owner], names, strict=True))

    def logits(self, pairs: list[tuple[str, str]]) -> torch.Tensor:
        prefixes, names = map(list, zip(*pairs, strict=True))
        tokens = self.tokenizer(
            prefixes,
            names,
            padding=True,
            truncation=True,
            max_length=MOST_TOKENS,
            return_tensors="pt",
        )
        with torch.autocast("cuda", torch.bfloat16, enabled=self._device != "cpu"):
            return self.network(**tokens.to(self._device)).logits[:, 0].float()


def train(dataset: Dataset, name: str, steps: int | None, folder: Path, monitor: Monitor) -> None:
    torch.manual_seed(0)
    bert, blocks = Bert(name, dataset.catalog), dataset.splits["train"]
    schedule = Schedule(blocks.sizes, LISTS_PER_STEP, seed=0, bundle=1)
    steps = steps or min(3 * schedule.steps_per_epoch, 50_000 if torch.cuda.is_available() else 500)
    monitor.notice(f"  {name}: {steps:,} steps, {steps / schedule.steps_per_epoch:.2f} epochs")
    reader = Reader(blocks, schedule, range(LISTS_PER_STEP))
    validation = read_range(dataset.splits["validation"], 0, min(max(steps, 100), 10_000))
    optimizer = torch.optim.AdamW(bert.network.parameters(), LEARNING_RATE)
    decay = transformers.get_linear_schedule_with_warmup(optimizer, steps // 10, steps)

    best_ndcg, best_weights = -1.0, None
    for step in range(steps):
        epoch, place = divmod(step, schedule.steps_per_epoch)
        lists, _ = reader.read(epoch, range(place, place + 1))
        # Only the order of its scores is used, so the sampled pairs need no weights.
        lists, _ = sampled(lists, CANDIDATES, lists.session + np.uint64(step))
        if len(lists.item):
            bert.network.train()
            logits = bert.logits(bert.texts(lists))
            label = torch.as_tensor(lists.label).to(logits)
            torch.nn.functional.binary_cross_entropy_with_logits(logits, label).backward()
            torch.nn.utils.clip_grad_norm_(bert.network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        decay.step()
        monitor.count("Fine-tuning step", step + 1, steps)
        if (steps - 1 - step) % math.ceil(steps / VALIDATIONS) == 0:
            ndcg = np.nan_to_num(ranking_metrics(validation, bert(validation).relevance)["ndcg@10"])
            if ndcg.sum() >= best_ndcg:
                best_ndcg, best_weights = ndcg.sum(), copy.deepcopy(bert.network.state_dict())
    bert.network.load_state_dict(best_weights)
    bert.network.save_pretrained(folder)
    bert.tokenizer.save_pretrained(folder)
