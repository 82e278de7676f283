"""One update, as a pure function that runs on every device."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int

from nis_jax.dataset.batches import Batch
from nis_jax.features.inputs import Items
from nis_jax.model.scorer import Params, init_params, jitted_score
from nis_jax.runtime.devices import AXIS, split_rows
from nis_jax.training.config import Config, TrainingConfig
from nis_jax.training.losses import Losses, summed_losses


class State(NamedTuple):
    step: Int[Array, ""]
    params: Params
    optimizer: Any
    item_squares: Float[Array, " rows"]  # Adagrad's sum of squared gradients, one for each row.


class Outcome(NamedTuple):
    losses: Losses
    gradient_norm: Float[Array, ""]
    pairs: Int[Array, ""]
    requests: Int[Array, " kinds"]


def init_state(config: Config, item_rows: int) -> State:
    params = init_params(jax.random.key(config.training.seed), config.model, item_rows)
    optimizer = _optimizer(config.training).init(params["network"])
    return State(jnp.int32(0), params, optimizer, jnp.zeros(item_rows))


def train_step(
    state: State,
    items: Items,
    batch: Batch,
    requests: Int[Array, " kinds"],
    *,
    config: Config,
    passes: int = 1,
) -> tuple[State, Outcome]:
    """`requests` are summed over the devices, so that all hosts act on one at the same step."""
    training, table = config.training, state.params["item_table"]
    rows = jnp.ravel(batch.item_row)
    # Dividing by the global weight, where a mean of means would not, keeps uneven batches right.
    weight = batch.weight / jnp.maximum(lax.psum(jnp.sum(batch.weight), AXIS), 1e-9)
    losses, network_gradient, by_pair = _gradients(
        state.params["network"], table, items, batch._replace(weight=weight), config, passes
    )

    pairs = jnp.sum(jnp.greater(batch.pair_weight, 0))
    losses, network_gradient, pairs, requests = lax.psum(
        (losses, network_gradient, pairs, requests), AXIS
    )
    rows, row_gradient = _sum_by_row(rows, by_pair, len(table))
    norm = optax.tree.norm((network_gradient, row_gradient))
    clip = training.clip_norm / jnp.maximum(norm, training.clip_norm)

    updates, optimizer = _optimizer(training).update(
        optax.tree.scale(clip, network_gradient), state.optimizer, state.params["network"]
    )
    rate = training.item_learning_rate * rate_schedule(training)(state.step)
    floor = 1e-8 + (training.item_doubt / max(training.batch_size, 1)) ** 2
    table, squares = _adagrad_by_row(
        table, state.item_squares, rows, clip * row_gradient, rate, floor
    )
    params = {"network": optax.apply_updates(state.params["network"], updates), "item_table": table}
    return State(state.step + 1, params, optimizer, squares), Outcome(losses, norm, pairs, requests)


def _gradients(
    network: Params, table: Array, items: Items, batch: Batch, config: Config, passes: int
) -> tuple[Losses, Params, Float[Array, "pairs width"]]:
    """The losses, and their gradients by the network and by each pair's row of the item table.

    The rows are gathered first, so that nothing sweeps the table.
    """

    def loss(params: Params, part: Batch) -> tuple[Array, Losses]:
        own_row = jnp.arange(jnp.size(part.candidates)).reshape(jnp.shape(part.candidates))
        inputs = part.inputs(items)._replace(item_row=own_row)
        losses = summed_losses(jitted_score(params, inputs, config=config.model), part, config)
        return losses.ranking + losses.intent, losses

    def add(total: Any, given: tuple[Batch, Array]) -> tuple[Any, Array]:
        part, gathered = given[0], {"network": network, "item_table": given[1]}
        gradients, losses = jax.grad(loss, has_aux=True)(gathered, part)
        return optax.tree.add(total, (losses, gradients["network"])), gradients["item_table"]

    zero = Losses(jnp.zeros(()), jnp.zeros(())), optax.tree.zeros_like(network)
    whole = batch, table[jnp.ravel(batch.item_row)]
    parts = split_rows(whole, passes)
    (losses, by_network), by_pair = lax.scan(add, zero, parts, unroll=passes == 1)
    return losses, by_network, by_pair.reshape(-1, table.shape[1])


def _sum_by_row(
    rows: Int[Array, " pairs"], gradients: Float[Array, "pairs width"], table_rows: int
) -> tuple[Int[Array, " pairs"], Float[Array, "pairs width"]]:
    """Over all devices, with no sort. Each row is there once; other places point past the table."""
    if table_rows <= len(rows) * lax.axis_size(AXIS):  # Then all of it is less to exchange.
        own = jax.ops.segment_sum(gradients, rows, table_rows)
        return jnp.arange(table_rows), lax.psum(own, AXIS)
    rows, gradients = lax.all_gather((rows, gradients), AXIS, tiled=True)
    pair = jnp.arange(len(rows))
    last_of_row = jnp.zeros(table_rows, int).at[rows].max(pair)[rows]
    summed = jax.ops.segment_sum(gradients, last_of_row, len(rows))
    return jnp.where(last_of_row == pair, rows, table_rows), summed


def _adagrad_by_row(
    table: Array, squares: Array, rows: Array, gradient: Array, rate: Any, floor: float
) -> tuple[Array, Array]:
    """The floor keeps a row that has had only faint gradients from taking a full step."""
    squares = squares.at[rows].add(jnp.mean(gradient**2, axis=1), mode="drop")
    change = -rate * gradient * lax.rsqrt(squares[rows] + floor)[:, None]
    return table.at[rows].add(change, mode="drop"), squares


def rate_schedule(config: TrainingConfig) -> optax.Schedule:
    """A linear warm-up to 1, then a cosine decay."""
    warmup = int(config.warmup * config.steps)
    return optax.warmup_cosine_decay_schedule(1 / (warmup + 1), 1.0, warmup, config.steps, 0.01)


def _optimizer(config: TrainingConfig) -> optax.GradientTransformation:
    schedule = rate_schedule(config)
    return optax.adamw(
        lambda step: config.learning_rate * schedule(step),
        b2=0.98,
        weight_decay=config.weight_decay,
        mask=lambda params: jax.tree.map(lambda leaf: leaf.ndim > 1, params),
    )
