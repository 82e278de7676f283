"""A small catalog with markets, and clients of a server for it."""

from fastapi.testclient import TestClient
from helpers import write_csv

from nis_jax import make_token
from nis_jax.io.events import EventLog
from nis_jax.runtime.monitor import Monitor
from nis_jax.serving.access import Access
from nis_jax.serving.app import build_app
from nis_jax.serving.files import Files
from nis_jax.serving.histories import Histories
from nis_jax.serving.live import LiveEngine
from nis_jax.serving.state import State

KEY = "0123456789abcdef" * 2
ITEMS = [
    ["item_id", "title", "creator", "type", "markets", "url"],
    ["de", "Daisies", "Kira", "track", "DE", "https://example.com/de"],
    ["us", "Dancing", "Lomo", "track", "US", "https://example.com/us"],
    ["a:b/c", "Daylight", "Mink", "track", "DE|US", "https://example.com/c"],
    ["show", "Daily News", "Nord", "show", "DE|US", "https://example.com/show"],
    ["101", "Zebra", "Opal", "album", "US", "https://example.com/101"],
]


def write_files(folder):
    (folder / "config.toml").write_text('[catalog]\nfilter = ["markets"]\nshow = ["url"]\n')
    return Files(None, str(write_csv(folder / "catalog.csv", ITEMS)), str(folder / "config.toml"))


def started(folder, access=None, lasts=True, **changes):
    """A client, and the engine behind it. Starting again on one folder is a restart."""
    files = Files(None, str(folder / "catalog.csv"), str(folder / "config.toml"))
    if not (folder / "catalog.csv").exists():
        write_files(folder)
    state = State(folder / "state", lasts)
    live = LiveEngine(files._replace(**changes), Monitor(), state)
    log = EventLog(str(folder / "logs"), Monitor())
    return TestClient(build_app(live, log, Histories(state), access or Access(KEY))), live


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def signed(*claims, **options):
    return bearer(make_token(*claims, **{"key": KEY} | options))


ADMIN = bearer(KEY)


def hits(client, q="da", headers=None, **parameters):
    answer = client.get("/search", params={"q": q} | parameters, headers=headers)
    assert answer.status_code == 200, answer.text
    return answer.json()["hits"]


def ids(*arguments, **parameters):
    return {hit["item_id"] for hit in hits(*arguments, **parameters)}


def played(*arguments, **parameters):
    return {hit["item_id"] for hit in hits(*arguments, **parameters) if hit["played"]}
