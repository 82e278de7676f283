"""The paper preset in PyTorch, twice: as a good engineer would write it, and with our tricks.

Both get their batches tokenized, sorted into tight buckets and on the device before the clock
starts. nis-jax does that work inside its timed step.
"""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from nis_jax.dataset.batches import Batch
from nis_jax.features.inputs import MAX_SEQUENCE, Items, pad_rows
from nis_jax.model.config import ModelConfig
from nis_jax.model.encoder import position_encoding
from nis_jax.model.scorer import Params
from nis_jax.model.tokens import Sequences, lay_out
from nis_jax.training.config import Config

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TorchBatch(NamedTuple):
    buckets: list[tuple[Tensor, ...]]  # Characters, segments, positions, and which are real.
    place: Tensor  # Of each list's sequences among the buckets'.
    rows: Tensor  # The item table's rows, each once.
    row_of_pair: Tensor
    label: Tensor
    intent: Tensor
    weight: Tensor  # Of each pair.


def torch_batch(batch: Batch, items: Items, config: Config, buckets: int) -> TorchBatch:
    used, candidates = np.unique(batch.candidates, return_inverse=True)
    own = Items(*(pad_rows(x[used], batch.candidates.size) for x in items[:-1]), items.embeddings)
    inputs = batch._replace(candidates=np.where(batch.candidates < 0, -1, candidates)).inputs(own)
    sequences = lay_out(inputs, config.model)
    lengths = np.ravel(sequences.lengths)
    tokens = list(map(np.asarray, _tokens(sequences, config.model)))
    order = np.argsort(lengths)
    # An empty slot is not computed. It borrows another's state, and has no weight.
    empty = np.count_nonzero(lengths == 0)
    place, order = (np.argsort(order) - empty).clip(min=0), order[empty:]
    rows, row_of_pair = np.unique(batch.item_row, return_inverse=True)

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(array.astype(int) if array.dtype.kind in "iu" else array, device=DEVICE)

    return TorchBatch(
        [
            tuple(tensor(array[part, : lengths[part].max()]) for array in tokens)
            for part in np.split(order, _cuts(lengths[order], buckets))
        ],
        tensor(place.reshape(sequences.lengths.shape)),
        tensor(rows),
        tensor(row_of_pair.reshape(batch.item_row.shape)),
        tensor(batch.label).float(),
        tensor(batch.intent).float(),
        tensor(batch.pair_weight),
    )


@functools.partial(jax.jit, static_argnums=1)
def _tokens(sequences: Sequences, config: ModelConfig) -> tuple[jax.Array, ...]:
    texts = sequences.texts(np.arange(sequences.lengths.size), config)
    return texts.marked(None).tokens(MAX_SEQUENCE, with_marks=False)[:4]


def _cuts(lengths: np.ndarray, buckets: int) -> list[int]:
    """Where to cut sorted lengths so that the padded buckets hold the fewest tokens."""
    ends = [int(end) for end in np.flatnonzero(np.diff(lengths, append=0)) + 1]
    best: dict[int, tuple[int, list[int]]] = {0: (0, [])}
    for _ in range(buckets):
        best |= {
            end: min(
                (tokens + (end - start) * lengths[end - 1], [*cuts, start])
                for start, (tokens, cuts) in best.items()
                if start < end
            )
            for end in ends
        }
    return best[len(lengths)][1][1:]


class Stock(nn.Module):
    """`nn.TransformerEncoder`, fused attention, bfloat16 on a GPU, and a fused optimizer."""

    def __init__(self, params: Params, config: Config, compiled: bool) -> None:
        super().__init__()
        model, network = config.model, params["network"]
        self.settings = config.training
        layer = nn.TransformerEncoderLayer(
            model.width, model.heads, model.mlp_width, 0.0, layer_norm_eps=1e-6, batch_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, model.layers, enable_nested_tensor=False)
        for index, each in enumerate(self.encoder.layers):
            _load_layer(each, network["encoder"][f"layer_{index}"])
        tables = network["encoder"]["embedding"]
        self.character, self.segment, self.item_table = (
            nn.Parameter(torch.tensor(np.array(table)))
            for table in (tables["character"], tables["segment"], params["item_table"])
        )
        self.position = nn.Buffer(torch.tensor(position_encoding(model.width)))
        self.hidden, self.output, self.intent = (
            _linear(network[name]) for name in ("ranking_0", "ranking_output", "intent_output")
        )
        self.to(DEVICE)
        self.optimizer = self._optimizer()
        # With dynamic shapes, one compilation serves every bucket of every batch.
        self._encode = torch.compile(self.encode, dynamic=True) if compiled else self.encode

    def encode(self, character: Tensor, segment: Tensor, position: Tensor, real: Tensor) -> Tensor:
        embedded = self._embed(character, segment, position)
        return self.encoder(embedded, src_key_padding_mask=~real)[:, 0]

    def forward(self, batch: TorchBatch, vectors: Tensor) -> tuple[Tensor, Tensor]:
        on_gpu = DEVICE.type == "cuda"
        half = torch.autocast("cuda", torch.bfloat16, cache_enabled=False) if on_gpu else None
        with half or contextlib.nullcontext():
            encoded = torch.cat([self._encode(*bucket) for bucket in batch.buckets])[batch.place]
            hidden = functional.silu(self.hidden(encoded[:, 1:]))
        relevance = self.output(hidden.float()) + vectors[batch.row_of_pair]
        return relevance[..., 0], self.intent(encoded[:, 0].float())[..., 0]

    def scorer(self, batch: TorchBatch) -> Callable[[], tuple[Tensor, Tensor]]:
        self.eval()
        return torch.no_grad()(lambda: self(batch, self.item_table[batch.rows]))

    def trainer(self, batch: TorchBatch) -> Callable[[], Tensor]:
        self.train()
        return lambda: self._step(batch)

    def _step(self, batch: TorchBatch) -> Tensor:
        self.optimizer.zero_grad()
        loss = self._loss(batch, functional.embedding(batch.rows, self.item_table))
        loss.backward()
        nn.utils.clip_grad_norm_(self.parameters(), self.settings.clip_norm, foreach=True)
        self.optimizer.step()
        return loss.detach()

    def _loss(self, batch: TorchBatch, vectors: Tensor) -> Tensor:
        relevance, podcast = self(batch, vectors)
        entropy = functional.binary_cross_entropy_with_logits
        ranking = entropy(relevance, batch.label, batch.weight, reduction="sum")
        return (ranking + entropy(podcast, batch.intent, reduction="sum")) / len(batch.label)

    def _embed(self, character: Tensor, segment: Tensor, position: Tensor) -> Tensor:
        embedding = functional.embedding
        learned = embedding(character, self.character) + embedding(segment, self.segment)
        return learned + embedding(position, self.position)

    def _optimizer(self, **options: Any) -> torch.optim.Optimizer:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        rate, decay = self.settings.learning_rate, self.settings.weight_decay
        return torch.optim.AdamW(
            trained, rate, (0.9, 0.98), weight_decay=decay, fused=True, **options
        )


class Tuned(Stock):
    """Also: the last layer for the first token only, updates by row, and CUDA graphs."""

    def __init__(self, params: Params, config: Config, compiled: bool) -> None:
        super().__init__(params, config, compiled)
        self.item_table.requires_grad_(False)
        self.squares = torch.zeros(len(self.item_table), device=DEVICE)
        self.optimizer = self._optimizer(capturable=DEVICE.type == "cuda")
        self.item_rate = self.settings.item_learning_rate

    def set_rate(self, share: float) -> None:
        self.optimizer.param_groups[0]["lr"] = share * self.settings.learning_rate
        self.item_rate = share * self.settings.item_learning_rate

    def encode(self, character: Tensor, segment: Tensor, position: Tensor, real: Tensor) -> Tensor:
        x = self._embed(character, segment, position)
        *layers, last = self.encoder.layers
        for layer in layers:
            x = layer(x, src_key_padding_mask=~real)
        attention = last.self_attn
        query, key, value = attention.in_proj_weight.unflatten(0, (3, attention.num_heads, -1))
        probe = torch.einsum("she,hed->shd", torch.einsum("sd,hed->she", x[:, 0], query), key)
        logits = probe @ x.mT * attention.head_dim**-0.5
        pooled = logits.masked_fill(~real[:, None], -1e30).softmax(-1) @ x
        attended = torch.einsum("shd,hed->she", pooled, value).flatten(1)
        x = last.norm1(x[:, 0] + attention.out_proj(attended))
        return last.norm2(x + last.linear2(functional.relu(last.linear1(x))))

    def scorer(self, batch: TorchBatch) -> Callable[[], tuple[Tensor, Tensor]]:
        return _graphed(super().scorer(batch))

    def trainer(self, batch: TorchBatch) -> Callable[[], Tensor]:
        return _graphed(super().trainer(batch))

    def _step(self, batch: TorchBatch) -> Tensor:
        self.optimizer.zero_grad()
        vectors = self.item_table[batch.rows].requires_grad_()
        loss = self._loss(batch, vectors)
        loss.backward()
        clipped = [*self.parameters(), vectors]
        nn.utils.clip_grad_norm_(clipped, self.settings.clip_norm, foreach=True)
        self.optimizer.step()
        self.squares.index_add_(0, batch.rows, vectors.grad.square().mean(1))
        floor = (self.settings.item_doubt / len(batch.label)) ** 2
        change = vectors.grad * (self.squares[batch.rows, None] + floor).rsqrt()
        self.item_table.index_add_(0, batch.rows, change, alpha=-self.item_rate)
        return loss.detach()


def _graphed(function: Callable[[], Any]) -> Callable[[], Any]:
    """On a GPU, the first call records the whole function as a graph, and later ones replay it."""
    if DEVICE.type != "cuda":
        return function
    graph, outputs = torch.cuda.CUDAGraph(), []

    def replay() -> Any:
        if not outputs:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                for _ in range(3):
                    function()
            torch.cuda.current_stream().wait_stream(side)
            with torch.cuda.graph(graph):
                outputs.append(function())
        graph.replay()
        return outputs[0]

    return replay


def _linear(dense: Params) -> nn.Linear:
    linear = nn.Linear(*dense["kernel"].shape)
    _copy({linear.weight: dense["kernel"].T, linear.bias: dense["bias"]})
    return linear


def _load_layer(layer: Any, params: Params) -> None:
    attention = layer.self_attn
    joined = np.hstack([params[k].reshape(len(params[k]), -1) for k in ("query", "key", "value")])
    _copy({attention.in_proj_weight: joined.T})
    attention.in_proj_bias.requires_grad_(False)  # It stays zero: our projections have no bias.
    attention.out_proj, layer.linear1, layer.linear2 = (
        _linear(params[name]) for name in ("output", "mlp_in", "mlp_out")
    )
    for norm, name in ((layer.norm1, "attention_norm"), (layer.norm2, "mlp_norm")):
        _copy({norm.weight: params[name]["scale"], norm.bias: params[name]["bias"]})


def _copy(values: dict[Tensor, Any]) -> None:
    for parameter, value in values.items():
        parameter.data.copy_(torch.tensor(np.array(value)))
