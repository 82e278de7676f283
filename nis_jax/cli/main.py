"""The `nis` command."""

import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from nis_jax.cli import data, demo, evaluate, export, people, search, train
from nis_jax.core.errors import NisError, describe, is_from_a_bucket

COMMANDS: list[Callable[..., None]] = [
    demo.demo,
    train.train,
    evaluate.evaluate,
    search.serve,
    search.search,
    export.export,
    people.token,
    people.forget,
    data.prepare,
    data.simulate,
    evaluate.analyze,
    evaluate.ablate,
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"nis-jax {version('nis-jax')}")
        raise typer.Exit


def _with_version(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def build_app(*commands: Callable[..., None]) -> typer.Typer:
    app = typer.Typer(
        help="Neural Instant Search: re-rank music and podcasts after each keystroke.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if not commands:
        app.callback()(_with_version)
    for command in commands or COMMANDS:
        app.command(no_args_is_help=command not in (demo.demo, people.token))(command)
    return app


def main(*commands: Callable[..., None]) -> None:
    """Given one command, runs it as the whole program."""
    # Unwinding, where the default would not, removes scratch files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Other hosts write to the same bucket, so a cached listing would be stale.
    os.environ.setdefault("FSSPEC_GCS", '{"cache_timeout": 0}')
    logging.getLogger("gcsfs").setLevel(logging.CRITICAL)  # It logs a traceback, and then raises.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        build_app(*commands)()
    except Exception as error:
        if not isinstance(error, NisError | OSError) and not is_from_a_bucket(error):
            raise
        from nis_jax.cli.console import printable

        code = getattr(error, "exit_code", 1)
        print(printable("Error: " * (code == 1) + describe(error)), file=sys.stderr)
        sys.exit(code)
