"""Other programs' logs, which keep queries apart from what people did. Each is an `Export`."""

from nis_jax.io.exports.export import Export
from nis_jax.io.exports.metarank import Metarank
from nis_jax.io.exports.spotify import Spotify
from nis_jax.io.exports.ubi import Ubi

FORMATS: tuple[type[Export], ...] = (Ubi, Metarank, Spotify)
