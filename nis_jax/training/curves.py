"""Training curves for TensorBoard."""

from etils import epath
from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from nis_jax.runtime import storage
from nis_jax.training.checkpoints import Validations

_FILE = "events.out.tfevents.nis"


def write_curves(history: Validations, folder: epath.Path) -> None:
    """Writes the whole history each time, so a resumed run repeats no point."""
    with storage.scratch() as local:
        writer = EventsWriter(str(local / "events"))
        for point in history.points:
            values = [Summary.Value(tag=k, simple_value=v) for k, v in point.items() if "/" in k]
            summary = Summary(value=values)
            writer.write_event(
                Event(wall_time=point["time"], step=int(point["step"]), summary=summary)
            )
        writer.close()
        [written] = local.iterdir()
        storage.make_folder(folder)
        # In place: a running TensorBoard keeps reading the file that it opened.
        (folder / _FILE).write_bytes(written.read_bytes())


def copy_curves(origin: epath.Path, folder: epath.Path) -> None:
    storage.remove(folder / _FILE)
    if (origin / _FILE).exists():
        storage.make_folder(folder)
        storage.copy(origin / _FILE, folder / _FILE)
