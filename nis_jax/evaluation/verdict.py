"""A result in words, for someone who is deciding whether to ship the first run."""

from typing import Any

from nis_jax.evaluation import gate
from nis_jax.evaluation.tables import metrics_of
from nis_jax.metrics.ranking import TITLES
from nis_jax.metrics.significance import LEVEL

NAMED_SLICES = 3


def in_words(result: dict[str, Any]) -> list[str]:
    """The gate if there is one, then how the run stands against each ranker, and where it loses."""
    metric, rankers = metrics_of(result)[0], result.get("corrected", result)["rankers"]
    first, *others = rankers
    sentences = [gate.in_words(result["gate"])] if "gate" in result else []

    title = TITLES[metric] + ", corrected for rank," * ("corrected" in result)
    standings = [_standing(name, rankers[name], metric) for name in others]
    against = f" That is {_listed(standings)}." if others else " Nothing was measured beside it."
    sentences.append(f"{first} has an {title} of {rankers[first][metric]:.4f}.{against}")

    return sentences + [losses for name in others if (losses := _losses(result, name, metric))]


def _losses(result: dict[str, Any], name: str, metric: str) -> str:
    leads = {
        f"{group} “{label}”": own["lead"][metric]
        for group, parts in result["slices"].items()
        for label, part in parts.items()
        if (own := part["rankers"][name])["p"][metric] < LEVEL and own["lead"][metric] < 0
    }
    worst = sorted(leads, key=leads.__getitem__)
    named = [f"{label} ({leads[label]:+.4f})" for label in worst[:NAMED_SLICES]]
    if more := len(worst[NAMED_SLICES:]):
        named.append(f"{more} more slice{'s' * (more > 1)}")
    return f"It is significantly worse than {name} for {_listed(named)}." if named else ""


def _standing(name: str, own: dict[str, Any], metric: str) -> str:
    lead = own["lead"][metric]
    if own["p"][metric] >= LEVEL:
        return f"not significantly different from {name} ({lead:+.4f})"
    return f"significantly {'better' if lead > 0 else 'worse'} than {name} ({lead:+.4f})"


def _listed(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))
