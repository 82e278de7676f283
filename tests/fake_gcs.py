"""Google Cloud Storage's JSON API in memory, in place of gcsfs's HTTP session. No socket opens."""

import gzip
import json
import re
from contextlib import asynccontextmanager
from types import SimpleNamespace
from urllib.parse import parse_qsl, unquote, urlsplit

import fsspec
import pytest
from etils import epath

from nis_jax.runtime import locking

ENDPOINT = "http://127.0.0.1:1"


class Store:
    """One bucket."""

    def __init__(self):
        self.objects, self.uploads, self.generation, self.requests = {}, {}, 0, 0
        self.refusal, self.before_upload = None, lambda: None

    def put(self, name, data, **more):
        self.generation += 1
        details = {"bucket": "bucket", "name": name, "size": str(len(data))}
        self.objects[name] = data, details | {"generation": str(self.generation)} | more
        return self.objects[name][1]

    @asynccontextmanager
    async def request(self, method, url, params, headers, data, **_):
        self.requests += 1
        parts = urlsplit(url)
        query = dict(parse_qsl(parts.query)) | params
        status, body, sent = self._answer(method, parts.path, query, headers, data)
        if status >= 400:
            body = {"error": {"code": status, "message": "invalid" if status == 400 else "Refused"}}

        async def read():
            return body if isinstance(body, bytes) else json.dumps(body).encode()

        yield SimpleNamespace(status=status, headers=sent, request_info=None, read=read)

    def _answer(self, method, path, query, headers, data):
        name = unquote(path.partition("/b/bucket/o/")[2])
        if self.refusal:
            return self.refusal, None, {}
        if path.startswith("/upload"):
            return self._upload(query, bytes(data or b""))
        if path.startswith("/batch"):
            return self._delete_several(data)
        if path.endswith("/b/bucket"):
            return 200, {"name": "bucket"}, {}
        if not name:
            return 200, self._listing(query.get("prefix", ""), query.get("delimiter")), {}
        if name not in self.objects:
            return 404, None, {}
        if method == "DELETE":
            return 204, self.objects.pop(name)[1], {}
        content, details = self.objects[name]
        if query.get("alt") != "media":
            return 200, details, {}
        if details.get("contentEncoding") == "gzip":  # It is unpacked, and a range is ignored.
            return 200, gzip.decompress(content), {}
        first, last = headers.get("Range", "bytes=0-").removeprefix("bytes=").split("-")
        return 200, content[int(first) : int(last) + 1 if last else None], {}

    def _listing(self, prefix, delimiter):
        items, folders = [], set()
        for name in sorted(name for name in list(self.objects) if name.startswith(prefix)):
            head, slash, _ = name.removeprefix(prefix).partition("/")
            if delimiter and slash:
                folders.add(f"{prefix}{head}/")
            else:
                items.append(self.objects[name][1])
        return {"items": items, "prefixes": sorted(folders)}

    def _upload(self, query, data):
        if query.get("uploadType") == "resumable":
            self.uploads[str(self.requests)] = query["name"]
            return 200, {}, {"Location": f"{ENDPOINT}/upload/chunks?id={self.requests}"}
        if "id" in query:  # The tests' files fit in one chunk.
            return 200, self.put(self.uploads.pop(query["id"]), data), {}
        _, about, content, _ = data.split(data[: data.index(b"\n")])
        name = json.loads(about.partition(b"\n\n")[2])["name"]
        self.before_upload()
        generation = self.objects[name][1]["generation"] if name in self.objects else "0"
        if str(query.get("ifGenerationMatch", generation)) != generation:
            return 412, None, {}
        return 200, self.put(name, content.partition(b"\n\n")[2][:-1]), {}

    def _delete_several(self, data):
        names = map(unquote, re.findall(r"DELETE /storage/v1/b/bucket/o/(\S+)", data))
        codes = [204 if self.objects.pop(name, None) else 404 for name in names]
        answers = [f'HTTP/1.1 {code}\n{{"e": {{"m": "No such object"}}}}' for code in codes]
        body = "--part".join(["", *answers, ""])
        return 200, body.encode(), {"Content-Type": "multipart/mixed; boundary=--part"}


@pytest.fixture
def store(monkeypatch):
    import gcsfs

    async def no_wait(_):
        pass

    async def set_session(system):
        system._session = store

    store = Store()
    gcsfs.GCSFileSystem.clear_instance_cache()
    epath.backend._FileSystemSpecBackend._get_filesystem.cache_clear()
    # Without a token, gcsfs would ask a cloud's metadata server for one.
    settings = {"token": "anon", "endpoint_url": ENDPOINT, "project": "test"}
    monkeypatch.setitem(fsspec.config.conf, "gcs", settings)
    monkeypatch.setattr(gcsfs.core.GCSFileSystem, "_set_session", set_session)
    monkeypatch.setattr(gcsfs.retry, "asyncio", SimpleNamespace(sleep=no_wait))
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.1)
    return store


@pytest.fixture
def bucket(store):
    return epath.Path("gs://bucket")
