"""A result in words, for someone who is deciding whether to ship the first run."""

from typing import Any

from nis_jax.evaluation import gate
from nis_jax.evaluation.tables import metrics_of
from nis_jax.metrics.ranking import TITLES
from nis_jax.metrics.significance import LEVEL


def in_words(result: dict[str, Any]) -> list[str]:
    """The gate if there is one, then how the run stands against each ranker, and where it loses."""
    metric, rankers = metrics_of(result)[0], result.get("corrected", result)["rankers"]
    first, *others = rankers
    sentences = [gate.in_words(result["gate"])] if "gate" in result else []

    title = TITLES[metric] + ", corrected for rank," * ("corrected" in result)
    standings = [_standing(name, rankers[name], metric) for name in others]
    against = f" That is {_listed(standings)}." if others else " Nothing was measured beside it."
    sentences.append(f"{first} has an {title} of {rankers[first][metric]:.4f}.{against}")

    for name in others:
        losses = [
            f"{group} “{label}” ({part['rankers'][name]['lead'][metric]:+.4f})"
            for group, parts in result["slices"].items()
            for label, part in parts.items()
            if part["rankers"][name]["p"][metric] < LEVEL
            and part["rankers"][name]["lead"][metric] < 0
        ]
        if losses:
            sentences.append(f"It is significantly worse than {name} for {_listed(losses)}.")
    return sentences


def _standing(name: str, own: dict[str, Any], metric: str) -> str:
    lead = own["lead"][metric]
    if own["p"][metric] >= LEVEL:
        return f"not significantly different from {name} ({lead:+.4f})"
    return f"significantly {'better' if lead > 0 else 'worse'} than {name} ({lead:+.4f})"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
