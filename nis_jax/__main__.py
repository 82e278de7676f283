"""`python -m nis_jax` is `nis`."""

from nis_jax.cli.main import main

if __name__ == "__main__":
    main()
