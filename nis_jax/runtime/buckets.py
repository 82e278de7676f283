"""What differs in an object store: it has no real folders, and each look is a request."""

import io
from typing import IO, Any, NamedTuple

from etils import epath


class Stored(NamedTuple):
    path: epath.Path
    size: int
    version: object
    """Something that changes when the file does."""


def system(path: epath.PathLike) -> Any:
    """Its file system, with no listing cached, since other hosts write there too."""
    import fsspec  # Loading a local model must not need it.

    found = fsspec.url_to_fs(str(path))[0]
    found.invalidate_cache()
    return found


def names_in(folder: epath.Path) -> list[str]:
    """Without the empty object that a console or Spark makes to stand for the folder itself."""
    own = str(folder).partition("://")[2].strip("/")
    listed = system(folder).ls(str(folder), detail=False)
    system(folder)  # The listing would be cached.
    return [name.rstrip("/").rpartition("/")[2] for name in listed if name.strip("/") != own]


def objects_under(path: epath.Path) -> list[Stored]:
    """The object itself, or all in the folder and its subfolders, from one listing."""
    found = system(path).find(str(path), detail=True)
    system(path)
    return [_stored(path, each) for each in found.values() if not each["name"].endswith("/")]


def matching(pattern: str) -> tuple[list[Stored], list[epath.Path]]:
    """The objects and the folders."""
    path, found = epath.Path(pattern), system(pattern).glob(pattern, detail=True).values()
    system(pattern)
    folders = [each for each in found if each["type"] == "directory" or each["name"].endswith("/")]
    objects = [_stored(path, each) for each in found if each not in folders]
    return objects, [_stored(path, each).path for each in folders]


def opened(path: epath.Path) -> IO[bytes]:
    """An object with `Content-Encoding: gzip` arrives unpacked, and longer than its listed size.

    So it cannot be read in ranges, and is fetched whole.
    """
    file = system(path).open(str(path), "rb")
    if getattr(file, "details", {}).get("contentEncoding") != "gzip":
        return file
    file.close()
    return io.BytesIO(system(path).cat_file(str(path)))


def _stored(like: epath.Path, details: dict[str, Any]) -> Stored:
    scheme = str(like).partition("://")[0]
    version = details["size"], details.get("generation"), details.get("created")
    return Stored(epath.Path(f"{scheme}://{details['name'].strip('/')}"), details["size"], version)
