"""`nis token` and `nis forget`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nis_jax.cli.search import Filters
from nis_jax.core.errors import NisError


def token(
    user: Annotated[str | None, Option(metavar="ID", help="Whose history it may use.")] = None,
    filter: Filters = None,
    seconds: Annotated[int, Option(min=1, help="How long it is valid.")] = 3600,
) -> None:
    """Print a token for a browser or an app, signed with $NIS_ADMIN_KEY."""
    from nis_jax.serving.filters import parsed_filter
    from nis_jax.serving.tokens import make_token

    print(make_token(user, parsed_filter(filter or []), seconds=seconds))


def forget(
    user: Annotated[str, Argument(metavar="USER", help="A user_id.")],
    state: Annotated[str | None, Option(metavar="DIR", help="The server's --state.")] = None,
    log_dir: Annotated[
        list[str] | None, Option(metavar="DIR", help="The server's --log-dir. Repeat for more.")
    ] = None,
) -> None:
    """Remove a person from a server's state and event logs. The server may be running."""
    from nis_jax.cli.console import printable
    from nis_jax.io.erasing import erase_person
    from nis_jax.serving.histories import Histories
    from nis_jax.serving.state import FILE, State

    if state is None and not log_dir:
        raise NisError("Say where to forget them: --state DIR, --log-dir DIR, or both.")
    if state is not None:
        if not (Path(state) / FILE).is_file():
            raise NisError(f"{state} has no {FILE}. Give the server's --state.")
        plays = Histories(State(state)).forget(user)
        print(printable(f"Removed {plays:,} plays from {state}."))
    unread: list[str] = []
    for folder in log_dir or []:
        erased = erase_person(user, Path(folder))
        print(printable(f"Removed {erased.rows:,} rows from {folder}."))
        unread += [str(Path(folder) / name) for name in erased.unread]
    if unread:
        raise NisError(
            f"These are not plain event logs, and may still hold the person: {', '.join(unread)}. "
            "Decompress any that are logs, and run the same command again."
        )
