"""Small files in the official layouts, and a server on loopback that stands in for their hosts."""

import hashlib
import threading
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import h5py
import numpy as np
import pytest

from lightning_corrdis.sources.official import DATASETS

SIZES = {
    "dsprites": [(3, 2, 2, 2, 3)],
    "shapes3d": [(2, 2, 2, 2, 2, 3)],
    "mpi3d": [(3, 2, 2, 2, 2, 2, 2), (2, 2, 2, 2, 2, 2, 2)],
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        body = self.server.files.get(self.path)
        if body is None:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if self.server.breaks_off else body)

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def _running_server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=(0.05,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture(autouse=True)
def server(_running_server, monkeypatch, tmp_path):
    """Point every official dataset at the local server, in every test of this folder."""
    _running_server.files, _running_server.requests, _running_server.breaks_off = {}, [], False
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("CORRDIS_CACHE", str(tmp_path / "cache"))
    here = f"http://127.0.0.1:{_running_server.server_port}"
    for name, dataset in DATASETS.items():
        local = {f"{here}/{url.rpartition('/')[2]}": d for url, d in dataset.downloads.items()}
        monkeypatch.setitem(DATASETS, name, replace(dataset, downloads=local))
    return _running_server


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "cache"


@dataclass
class Small:
    """A small dataset, whose images are noise so that no two rows or pixels can be confused."""

    family: str
    sizes: tuple[int, ...]
    factors: np.ndarray = field(init=False)
    images: np.ndarray = field(init=False)

    def __post_init__(self):
        self.factors = np.indices(self.sizes).reshape(len(self.sizes), -1).T
        top, shape = (2, (64, 64)) if self.family == "dsprites" else (256, (64, 64, 3))
        self.images = np.random.default_rng(0).integers(top, size=(len(self), *shape), dtype="u1")

    def __len__(self):
        return len(self.factors)

    def keep(self, rows):
        self.factors, self.images = self.factors[rows], self.images[rows]
        return self

    @property
    def pixels(self):
        """What a source should serve at 64 pixels."""
        if self.family == "dsprites":
            return self.images[:, None].astype(np.float32)
        return self.images.transpose(0, 3, 1, 2) / np.float32(255)

    def write(self, path: Path) -> Path:
        path.parent.mkdir(parents=True, exist_ok=True)
        getattr(self, f"_write_{self.family}")(path)
        return path

    def _write_dsprites(self, path):
        classes = np.insert(self.factors, 0, 0, axis=1)
        if path.suffix == ".npz":
            pickled = np.array({"title": "dSprites"}, object)
            arrays = {"latents_classes": classes, "latents_values": classes / 2}
            np.savez_compressed(path, metadata=pickled, imgs=self.images, **arrays)
            return
        with h5py.File(path, "w") as file:
            file.create_dataset("imgs", data=self.images, chunks=(len(self), 8, 16), compression=1)
            file["latents/classes"], file["latents/values"] = classes, classes / 2

    def _write_shapes3d(self, path):
        with h5py.File(path, "w") as file:
            file.create_dataset("images", data=self.images, chunks=(40, 16, 16, 1), compression=1)
            steps = [0.1, 0.1, 0.1, 0.5 / 7, 1, 60 / 14]
            file["labels"] = [0, 0, 0, 0.75, 0, -30] + self.factors * steps

    def _write_mpi3d(self, path):
        np.savez(path, images=self.images)


@pytest.fixture
def small(server, monkeypatch):
    """Shrink the official datasets, and make the content of one by its name."""
    for name, dataset in DATASETS.items():
        if not dataset.size:
            continue
        sizes = SIZES[name.partition("_")[0]]
        spaces = tuple(replace(dataset.spaces[0], sizes=release) for release in sizes)
        monkeypatch.setitem(DATASETS, name, replace(dataset, spaces=spaces, size=10**6))

    def make(name, release=0):
        family = name.partition("_")[0]
        return Small(family, SIZES[family][release])

    return make


@pytest.fixture
def publish(server, small, tmp_path, monkeypatch):
    """Put a small dataset on the server, with a hash of the kind that the real one has."""

    def put(name):
        dataset, content = DATASETS[name], small(name)
        path = content.write(dataset.location(tmp_path / "host"))
        body = server.files[f"/{path.name}"] = path.read_bytes()
        if checksum := dataset.downloads[dataset.url]:
            algorithm = checksum.partition(":")[0]
            downloads = {dataset.url: f"{algorithm}:{hashlib.new(algorithm, body).hexdigest()}"}
            monkeypatch.setitem(DATASETS, name, replace(dataset, downloads=downloads))
        return content

    return put


@pytest.fixture(scope="session")
def everything():
    """All of a source's images, after preparing it."""

    def read(source):
        source.prepare()
        return source.images(np.arange(len(source))).numpy()

    return read
