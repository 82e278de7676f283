"""Neural Instant Search: re-ranks music and podcast candidates after each keystroke."""

import importlib
from typing import TYPE_CHECKING, Any

from nis_jax.core.errors import NisError

if TYPE_CHECKING:
    from nis_jax.api import evaluate, train
    from nis_jax.core.history import History
    from nis_jax.features.inputs import Inputs
    from nis_jax.model.config import ModelConfig
    from nis_jax.model.model import Hit, Model, Ranking
    from nis_jax.model.saved import load
    from nis_jax.model.scorer import Scores, score
    from nis_jax.search.engine import Engine, SearchHit, SearchResults
    from nis_jax.serving.tokens import make_token

__all__ = [
    "Engine",
    "History",
    "Hit",
    "Inputs",
    "Model",
    "ModelConfig",
    "NisError",
    "Ranking",
    "Scores",
    "SearchHit",
    "SearchResults",
    "evaluate",
    "load",
    "make_token",
    "score",
    "train",
]

# Imported on first use, so that `nis --help` does not wait for JAX.
_MODULES = {
    **dict.fromkeys(["Engine", "SearchHit", "SearchResults"], "search.engine"),
    **dict.fromkeys(["train", "evaluate"], "api"),
    "History": "core.history",
    "Hit": "model.model",
    "Inputs": "features.inputs",
    "Model": "model.model",
    "ModelConfig": "model.config",
    "Ranking": "model.model",
    "Scores": "model.scorer",
    "load": "model.saved",
    "make_token": "serving.tokens",
    "score": "model.scorer",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'nis_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nis_jax.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
