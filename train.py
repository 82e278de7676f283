"""`python train.py` is `nis train`."""

from nis_jax.cli.main import main
from nis_jax.cli.train import train

if __name__ == "__main__":
    main(train)
