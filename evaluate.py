"""`python evaluate.py` is `nis evaluate`."""

from nis_jax.cli.evaluate import evaluate
from nis_jax.cli.main import main

if __name__ == "__main__":
    main(evaluate)
