"""The paper's formulas and our additions in plain NumPy, one unpadded sequence at a time."""

import math

import numpy as np

from nis_jax.core import text


def layer_norm(x, p):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6) * p[
        "scale"
    ] + p["bias"]


def dense(x, p):
    return x @ p["kernel"] + p["bias"]


def position_encoding(position, d):
    waves = [math.sin, math.cos]
    return np.array([waves[k % 2](position / 10000 ** (2 * (k // 2) / d)) for k in range(d)])


def transformer_layer(x, p):
    heads = []
    for h in range(p["query"].shape[1]):
        q, k, v = (x @ p[name][:, h] for name in ("query", "key", "value"))
        weights = np.exp(q @ k.T / math.sqrt(q.shape[1]))
        heads.append(weights / weights.sum(-1, keepdims=True) @ v)
    x = layer_norm(x + dense(np.hstack(heads), p["output"]), p["attention_norm"])
    return layer_norm(x + dense(np.maximum(dense(x, p["mlp_in"]), 0), p["mlp_out"]), p["mlp_norm"])


def encode(p, config, alphabet, prefix, title="", creator=""):
    table, creator = p["embedding"], creator + " " if creator else ""
    tokens = [(None, 0, 0)]
    for segment, characters in ((0, prefix), (2, creator), (1, title)):
        tokens += [(c, segment, position) for position, c in enumerate(characters, start=1)]
    x = []
    for c, segment, position in tokens:
        row = text.START if c is None else 3 + alphabet.index(c) if c in alphabet else text.RARE
        x.append(
            table["character"][row]
            + table["segment"][segment]
            + position_encoding(position, config.width)
        )
    x = np.array(x)
    if config.match_marks:
        x += table["mark"][[0, *marks(prefix, creator + title)]]
    for index in range(config.layers):
        x = transformer_layer(x, p[f"layer_{index}"])
    return x[0]


def word_starts(name):
    """For text in spaced scripts."""
    return [j for j, c in enumerate(name) if c.isalnum() and (j == 0 or not name[j - 1].isalnum())]


def marks(prefix, name):
    """For the prefix's characters, then the name's."""
    run, anchored = np.zeros((2, len(prefix) + 1, len(name) + 1), int)
    for i, a in enumerate(prefix):
        for j, b in enumerate(name):
            if a == b:
                run[i + 1, j + 1] = run[i, j] + 1
                anchored[i + 1, j + 1] = run[i, j] == i and j - i in word_starts(name)
    both = [2 * np.minimum(run.max(axis), 7) + anchored.max(axis) for axis in (1, 0)]
    return [*both[0][1:], *both[1][1:]]


def edits(a, b):
    """The fewest edits, swaps included, that turn `a` into a non-empty prefix of `b`."""
    d = np.add.outer(np.arange(len(a) + 1), np.arange(len(b) + 1))
    for i in range(1, len(a) + 1):
        for j in range(1, len(b) + 1):
            d[i, j] = min(
                d[i - 1, j] + 1, d[i, j - 1] + 1, d[i - 1, j - 1] + (a[i - 1] != b[j - 1])
            )
            if i > 1 and j > 1 and a[i - 2 : i] == b[j - 2 : j][::-1]:
                d[i, j] = min(d[i, j], d[i - 2, j - 2] + 1)
    return d[-1, 1:].min(initial=99)


def match_features(prefix, title, creator):
    name = f"{creator} {title}".lstrip()
    at, starts = len(name) - len(title), word_starts(name)
    anchors = [[at], [0] * bool(creator), [j for j in starts if j >= at], starts]
    fewest = [min((edits(prefix, name[j:]) for j in each), default=99) for each in anchors]

    def shared(i, j):
        return next(
            n for n in range(99) if i + n >= len(prefix) or name[j + n : j + n + 1] != prefix[i + n]
        )

    in_any_order = {i + n for i in word_starts(prefix) for j in starts for n in range(shared(i, j))}
    covered = [max((shared(0, j) for j in each), default=0) for each in anchors]
    covered += [len(in_any_order), sum(c in name for c in prefix)]
    ends = [j + len(prefix) for j in starts if name[j:].startswith(prefix)]
    return np.array(
        [
            *(n <= k for k in range(3) for n in fewest),
            any(end == len(name) or end + 1 in starts for end in ends),
            prefix == title,
            *(n / len(prefix) for n in covered),
            *(np.log1p([len(prefix), len(title), at, len(anchors[2])]) - 2),
        ]
    )


def relevance(p, config, features):
    x = np.concatenate(features)
    for index in range(config.head_layers):
        x = dense(x, p[f"ranking_{index}"])
        x = x / (1 + np.exp(-x))
    return dense(x, p["ranking_output"])[0]
