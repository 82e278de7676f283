"""`nis export`."""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from nis_jax.cli import options
from nis_jax.core.errors import NisError


class Platform(StrEnum):
    cpu = "cpu"
    cuda = "cuda"
    tpu = "tpu"


def export(
    out: Annotated[
        str,
        Option(metavar="FILE", help="For jax.export.deserialize; or text, if it ends in .mlir."),
    ],
    run: Annotated[
        str | None, Argument(metavar="[RUN]", help="Default: the built-in model.")
    ] = None,
    platform: Annotated[
        list[Platform] | None, Option(help="Repeat for more. Default: all, or cpu for .mlir.")
    ] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write the scorer and its weights as one StableHLO file."""
    options.on_the_cpu()

    from etils import epath

    from nis_jax.cli.console import ConsoleMonitor
    from nis_jax.model.exporting import PLATFORMS, exported
    from nis_jax.model.saved import load
    from nis_jax.runtime import devices, storage

    path = epath.Path(out)
    if path.is_dir():
        raise NisError(f"{path} is a folder. Name a file, as in {path / 'scorer.stablehlo'}.")
    if path.exists() and not overwrite:
        raise NisError(f"{path} exists. Pass --overwrite to replace it.")
    devices.start()
    as_text = path.suffix.lower() == ".mlir"
    platforms = sorted(set(map(str, platform or []))) or (["cpu"] if as_text else PLATFORMS)
    program = exported(load(run), platforms)
    storage.make_folder(path.parent)
    with storage.writing(path) as file:
        file.write(program.mlir_module().encode() if as_text else program.serialize())
    ConsoleMonitor().notice(f"Wrote {path}, for {', '.join(platforms)}.")
