"""The shape of the network. A config is hashable and holds no tables, so `jit` can take it."""

from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

from nis_jax.core.errors import NisError
from nis_jax.features.built_in import BUILT_IN
from nis_jax.features.inputs import MAX_CREATOR, MAX_SEQUENCE
from nis_jax.features.schema import Feature, Schema


class Bucket(NamedTuple):
    """Room for `sequences` sequences of at most `width` tokens."""

    sequences: int
    width: int


@dataclass(frozen=True)
class ModelConfig:
    """A setting that a saved model is too old to have keeps its default here."""

    width: int = 64
    layers: int = 2
    heads: int = 4
    mlp_width: int = 128
    item_width: int = 16

    item_embedding: bool = True
    item_at_logit: bool = False
    """Adds the ID's embedding to the logit, in place of giving it to the ranking head."""
    intent: bool = True

    creator: bool = False
    match_marks: bool = False
    match_features: bool = False
    item_type: bool = False
    popularity: bool = False
    item_counts: bool = False
    recent_counts: bool = False
    prefix_counts: bool = False
    history: bool = False
    signals: bool = True
    """Whether it reads the user's own columns, where the config names any."""
    head_layers: int = 1
    encoder: str = "transformer"
    """`lstm` is the LSTM-Char baseline, and `none` an ablation."""

    features: Schema = ()
    """Those of the dataset's that the settings above turn on."""

    # How the function is computed. Training sets these for its devices; they are not saved.
    dtype: str = "float32"
    buckets: tuple[Bucket, ...] = ()
    """Widest first. With none, every sequence is computed at full width, even twice."""

    def __post_init__(self) -> None:
        for name in ("width", "layers", "heads", "mlp_width", "item_width", "head_layers"):
            if getattr(self, name) < 1:
                raise NisError(f"{name} is {getattr(self, name)}; expected 1 or more.")
        if self.encoder not in ("transformer", "lstm", "none"):
            raise NisError(f'encoder is "{self.encoder}"; expected transformer, lstm or none.')
        if self.encoder == "none" and (self.intent or not self.match_features):
            raise NisError("Without an encoder, set intent = false and match_features = true.")
        if self.width % self.heads or self.width % 2:
            raise NisError(
                f"width is {self.width}; expected an even multiple of heads ({self.heads})."
            )

    def reading(self, schema: Schema) -> Self:
        """The config with the features of `schema` that it asks for."""

        def is_on(feature: Feature) -> bool:
            switches = ("signals",) if feature.is_own else BUILT_IN[feature.name].switches
            return any(getattr(self, switch) for switch in switches)

        return replace(self, features=tuple(filter(is_on, schema)))

    @property
    def reads_counts(self) -> bool:
        return self.item_counts or self.recent_counts or self.prefix_counts

    @property
    def longest(self) -> int:
        """The most tokens in a sequence."""
        return MAX_SEQUENCE - MAX_CREATOR * (not self.creator)

    def settings(self) -> dict[str, Any]:
        """The fields that a config file can set."""
        names = [field.name for field in fields(self)]
        return {k: getattr(self, k) for k in names if k not in ("features", "dtype", "buckets")}
