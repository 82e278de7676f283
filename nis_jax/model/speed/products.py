"""The encoder's matrix products. Two gradients are written out, since JAX's are slower on a CPU.

`benchmarks/gradients.py` measures by how much.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

Heads = Float[Array, "s heads t e"]


def _settled(x: Array) -> Array:
    """On a CPU, keeps a transpose from merging into a product, which would lose the fast kernel."""
    kept: Array = lax.platform_dependent(x, cpu=lax.optimization_barrier, default=lambda x: x)
    return kept


def _matmul_gradients(inputs: tuple[Array, Array], g: Array) -> tuple[Array, Array]:
    """aᵀg = (gᵀa)ᵀ, so only the narrower of the two need be transposed."""
    a, b = inputs
    if a.shape[-1] <= g.shape[-1]:
        return g @ _settled(b.mT), _settled(_settled(a.mT) @ g)
    return g @ _settled(b.mT), _settled(_settled(g.mT) @ a).mT


@jax.custom_vjp
def matmul(a: Float[Array, "*batch m k"], b: Float[Array, "*batch k n"]) -> Array:
    return a @ b


matmul.defvjp(lambda a, b: (a @ b, (a, b)), _matmul_gradients)


def softmax(logits: Float[Array, "... t"], real: Bool[Array, "... t"]) -> Float[Array, "... t"]:
    return jax.nn.softmax(jnp.where(real, logits.astype(jnp.float32), -1e30)).astype(logits.dtype)


@jax.custom_vjp
def attend(query: Heads, key: Heads, value: Heads, real: Bool[Array, "s t"]) -> Heads:
    """softmax(query keyᵀ) value, over the real keys."""
    return _attend(query, key, value, real)[0]


def _attend(query: Heads, key: Heads, value: Heads, real: Array) -> tuple[Heads, tuple[Array, ...]]:
    weights = softmax(query @ _settled(key.mT), real[:, None, None])
    attended = _settled(weights @ value)
    return attended, (query, key, value, weights, attended)


def _attend_gradients(saved: tuple[Array, ...], g: Heads) -> tuple[Heads, Heads, Heads, None]:
    query, key, value, weights, attended = saved
    by_weight, by_value = _matmul_gradients((weights, value), _settled(g))
    # Σ weight · by_weight, as a sum over a head's few features and not over the keys.
    mean = jnp.sum(g * attended, axis=-1, keepdims=True)
    by_query, by_key = _matmul_gradients((query, key.mT), weights * (by_weight - mean))
    return _settled(by_query), by_key.mT, by_value, None


attend.defvjp(_attend, _attend_gradients)


def products(
    probe: Float[Array, "s heads d"], x: Float[Array, "s t d"]
) -> Float[Array, "s heads t"]:
    return probe @ x.mT


def mixtures(
    weights: Float[Array, "s heads t"], x: Float[Array, "s t d"]
) -> Float[Array, "s heads d"]:
    return weights @ x
