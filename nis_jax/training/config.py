"""Training settings, the presets, and config files."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from nis_jax.core import bundles
from nis_jax.core.errors import NisError
from nis_jax.model.config import ModelConfig

AUTOMATIC = 0
MOST_CANDIDATES = 64
CPU_CANDIDATES = 8  # On a budget, more lists with fewer candidates each teach more.

_RANGES: dict[str, tuple[float, float]] = {
    "seed": (0, 2**32 - 1),
    "item_dropout": (0, 1),
    "warmup": (0, 0.9),
    "candidates": (0, 1024),
    "bundle": (1, math.inf),
    "item_min_shown": (1, math.inf),
    "validations": (1, math.inf),
    "patience": (1, math.inf),
    "clip_norm": (1e-9, math.inf),
}


@dataclass(frozen=True)
class TrainingConfig:
    steps: int = AUTOMATIC
    batch_size: int = AUTOMATIC
    """Lists in a step, over all devices."""
    candidates: int = AUTOMATIC
    """Longer lists are sampled down to this many."""
    bundle: int = bundles.LARGEST
    """The most lists with one prefix that go into a batch together, to share their pairs."""
    seed: int = 0

    learning_rate: float = 0.003
    item_learning_rate: float = 0.05
    warmup: float = 0.05
    """As a share of the steps."""
    weight_decay: float = 0.01
    clip_norm: float = 1.0
    listwise: float = 0.0
    """The weight of a softmax term in the ranking loss."""
    pretrained: bool = False
    """Starts from the built-in model, where that has the same shape and there is no --init-from."""
    warm_start_rate: float = 1.0
    """The share of the learning rate that is used when starting from trained weights."""
    engine_lists: bool = False
    """Also trains on the candidates that the search engine would have had."""

    item_min_shown: int = 5
    item_min_clicks: int = 0
    """Items that training shows or clicks less often than these share one embedding."""
    item_dropout: float = 0.0
    item_doubt: float = 0.0
    """An item's row moves at less than the full rate until it has had about this many clicks."""

    validations: int = 10
    patience: int = 4
    """Training stops after this many validations without a new best."""

    def __post_init__(self) -> None:
        for name, value in asdict(self).items():
            low, high = _RANGES.get(name, (0, math.inf))
            if not (low <= value <= high and math.isfinite(value)):
                expected = f"{low} or more" if high == math.inf else f"{low} to {high}"
                raise NisError(f"{name} is {value}; expected {expected}.")
        if self.candidates == 1:
            raise NisError("candidates is 1; expected 2 or more.")

    def fitted(
        self, lists: int, longest_list: int, accelerated: bool, is_warm: bool = False
    ) -> Self:
        """Fills in the automatic settings for a training split of `lists` lists."""
        largest_batch, budget = (4096, 60_000_000) if accelerated else (256, 800_000)
        batch_size = self.batch_size or min(
            max(2 ** int(math.log2(lists / 1000)), 32), largest_batch
        )
        # From random weights, small logs get more passes, which early stopping cuts short.
        # Trained weights get one: more would teach them the log's own sessions by heart.
        passes, fewest_steps = (1, self.validations) if is_warm else (3, 300)
        examples = max(min(passes * lists, budget), lists, fewest_steps * batch_size)
        has_time = accelerated or (examples < 100_000 and not is_warm)
        on_a_cpu = 2 * CPU_CANDIDATES if is_warm else CPU_CANDIDATES
        longest = MOST_CANDIDATES if has_time else on_a_cpu
        return replace(
            self,
            steps=self.steps or math.ceil(examples / batch_size),
            batch_size=int(batch_size),
            candidates=self.candidates or min(max(longest_list, 2), longest),
        )


@dataclass(frozen=True)
class Config:
    model: ModelConfig
    training: TrainingConfig

    def settings(self) -> dict[str, dict[str, Any]]:
        return {"model": self.model.settings(), "training": asdict(self.training)}

    def updated(self, changes: dict[str, Any]) -> "Config":
        """`changes` has the shape of `settings()`, and may leave anything out."""
        settings = self.settings()
        for table, values in changes.items():
            if table not in settings or not isinstance(values, dict):
                raise NisError(f'"{table}" is outside the tables [model] and [training].')
            for name, value in values.items():
                if name not in settings[table]:
                    raise NisError(
                        f'[{table}] has no setting "{name}". It has {", ".join(settings[table])}.'
                    )
                kind = type(settings[table][name])
                if type(value) is not kind and (kind, type(value)) != (float, int):
                    raise NisError(f"{name} is {value!r}; expected {_KINDS[kind]}.")
                settings[table][name] = kind(value)
        return Config(ModelConfig(**settings["model"]), TrainingConfig(**settings["training"]))


_KINDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}

PLAIN = Config(ModelConfig(), TrainingConfig())
"""A run that is older than a setting has it as it is here."""
PAPER = PLAIN.updated(
    {
        "model": {"width": 32, "heads": 2, "mlp_width": 64, "item_width": 1, "item_at_logit": True},
        "training": {
            "learning_rate": 0.01,
            "item_learning_rate": 0.2,
            "item_doubt": 6.0,
            "item_min_shown": 1,
        },
    }
)
ADDITIONS = (
    "creator",
    "match_marks",
    "match_features",
    "item_type",
    "popularity",
    "item_counts",
    "recent_counts",
    "prefix_counts",
    "history",
)
DEFAULT = PLAIN.updated(
    {
        "model": dict.fromkeys(ADDITIONS, True)
        | {"width": 32, "layers": 1, "mlp_width": 64, "head_layers": 2},
        # An embedding for a rarely clicked item memorizes those clicks, and crowds out the counts.
        "training": {
            "item_min_clicks": 100,
            "item_dropout": 0.5,
            "listwise": 8.0,
            "engine_lists": True,
            "pretrained": True,
            "warm_start_rate": 0.3,
            "learning_rate": 0.01,
        },
    }
)
LARGE = DEFAULT.updated(
    {
        "model": {"width": 64, "layers": 2, "mlp_width": 128},
        "training": {"learning_rate": 0.005},
    }
)
LSTM_CHAR = PAPER.updated(
    {
        "model": {"encoder": "lstm", "layers": 1, "width": 64}
        | dict.fromkeys(("item_embedding", "intent", "signals"), False)
    }
)
PRESETS = {"default": DEFAULT, "paper": PAPER, "large": LARGE}


def preset_with(name: str, changes: dict[str, Any], **training: int | None) -> Config:
    """A preset with a config file's changes, and then any of `training` that are given."""
    if name not in PRESETS:
        raise NisError(f'The preset is "{name}"; expected one of {", ".join(PRESETS)}.')
    given = {setting: value for setting, value in training.items() if value is not None}
    return PRESETS[name].updated(changes).updated({"training": given})
