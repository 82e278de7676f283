def evaluate(runs: list[str], split: str = "test") -> None:
    from nis_jax.cli import options
    from nis_jax.evaluation.evaluate import evaluate

    with options.on_hosts():
        for k, v in evaluate(runs, split)["rankers"].items():
            print(k, {a: round(b, 4) for a, b in v.items()})
