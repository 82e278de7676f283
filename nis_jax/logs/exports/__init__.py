"""Other programs' logs, which keep queries apart from what people did. Each is an `Export`."""

from nis_jax.logs.exports.export import Export
from nis_jax.logs.exports.metarank import Metarank
from nis_jax.logs.exports.spotify import Spotify
from nis_jax.logs.exports.ubi import Ubi

FORMATS: tuple[type[Export], ...] = (Ubi, Metarank, Spotify)
