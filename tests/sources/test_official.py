"""Finding, downloading and converting the official datasets, against a local server."""

import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, MPI3D, SHAPES3D
from lightning_corrdis.sources import open_source
from lightning_corrdis.sources.official.catalog import OFFICIAL


def files_in(folder):
    return [path.name for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"]


def refusal(name, **options):
    with pytest.raises(CorrdisError) as caught:
        open_source(name, 64, **options).prepare()
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(
    ("name", "space", "channels"),
    [("dsprites", DSPRITES, 1), ("shapes3d", SHAPES3D, 3), ("mpi3d_real", MPI3D, 3)],
)
def test_shape_and_factors_are_known_before_any_download(server, cache, name, space, channels):
    source = open_source(name, 32)
    assert (source.name, source.space, source.shape) == (name, space, (channels, 32, 32))
    assert not server.requests and not cache.exists()


@pytest.mark.parametrize("name", list(OFFICIAL))
def test_a_missing_set_is_fetched_once(server, publish, everything, name):
    content = publish(name)
    np.testing.assert_array_equal(everything(open_source(name, 64)), content.pixels)
    open_source(name, 8).prepare()
    assert len(server.requests) == 1


def test_runs_that_start_together_download_once(server, publish, everything):
    content = publish("dsprites")
    with ThreadPoolExecutor(3) as pool:
        for images in pool.map(everything, [open_source("dsprites", 64) for _ in range(3)]):
            np.testing.assert_array_equal(images, content.pixels)
    assert len(server.requests) == 1


def test_a_large_download_must_be_asked_for(server, tmp_path):
    assert "12.7 GB: run `corrdis data download mpi3d_real`" in refusal("mpi3d_real")
    moved = refusal("mpi3d_real", cache=str(tmp_path / "my data"))
    assert f"--cache '{tmp_path}/my data'`" in moved
    assert moved.endswith("my data/mpi3d_real/mpi3d_real.npz")
    assert not server.requests


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("dsprites", "dsprites/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz"),
        ("dsprites", "dsprites/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.hdf5"),
        ("shapes3d", "3dshapes/3dshapes.h5"),
        ("mpi3d_real", "mpi3d_real/mpi3d_real.npz"),
    ],
)
def test_disentanglement_libs_files_are_found(
    server, small, everything, tmp_path, monkeypatch, name, file
):
    content = small(name)
    path = content.write(tmp_path / "theirs" / file)
    monkeypatch.setenv("DISENTANGLEMENT_LIB_DATA", str(tmp_path / "theirs"))
    np.testing.assert_array_equal(everything(open_source(name, 64)), content.pixels)
    assert not server.requests and files_in(tmp_path / "theirs") == [path.name]


def test_an_older_release_keeps_its_sizes_after_its_file_is_deleted(small, everything, cache):
    older = small("mpi3d_toy", release=1)
    path = older.write(OFFICIAL["mpi3d_toy"].location(cache))
    open_source("mpi3d_toy", 64).prepare()
    path.unlink()
    source = open_source("mpi3d_toy", 64)
    assert source.space.sizes == older.sizes
    np.testing.assert_array_equal(everything(source), older.pixels)

    newer = small("mpi3d_toy")
    newer.write(path)
    np.testing.assert_array_equal(everything(open_source("mpi3d_toy", 64)), newer.pixels)


@pytest.mark.parametrize(
    ("name", "fault", "cause"),
    [
        ("dsprites", "dead link", "answers 404"),
        ("mpi3d_toy", "breaks off", "a broken one"),
        ("dsprites", "a web page", "wrong md5 hash"),
        ("mpi3d_toy", "a web page", "another file"),
    ],
)
def test_a_failed_download_says_what_to_put_where(server, publish, cache, name, fault, cause):
    publish(name)
    if fault == "dead link":
        server.files = {}
    elif fault == "a web page":
        server.files = dict.fromkeys(server.files, b"<html>Sign in</html>")
    server.breaks_off = fault == "breaks off"
    message = refusal(name)
    assert cause in message and OFFICIAL[name].url in message
    assert message.endswith(f"save it as {OFFICIAL[name].location(cache)}")
    assert not files_in(cache)

    server.breaks_off = False
    publish(name)
    open_source(name, 8).prepare()
    assert len(files_in(cache)) == 2


def test_no_connection_says_what_to_put_where(small, cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/3dshapes.h5"
        monkeypatch.setitem(OFFICIAL, "shapes3d", replace(OFFICIAL["shapes3d"], url=url))
        message = refusal("shapes3d")
    assert "no connection" in message and url in message
    assert message.endswith(str(cache / "3dshapes" / "3dshapes.h5"))


@pytest.mark.parametrize("name", ["dsprites", "shapes3d", "mpi3d_toy"])
@pytest.mark.parametrize("fault", ["cut short", "corrupt", "a part"])
def test_a_wrong_file_is_refused_by_name(small, cache, name, fault):
    content = small(name).keep(slice(-1 if fault == "a part" else None))
    path = content.write(OFFICIAL[name].location(cache))
    body = bytearray(path.read_bytes())
    middle = len(body) // 2
    if name == "shapes3d":
        with h5py.File(path) as file:
            middle = file["images"].id.get_chunk_info(800).byte_offset + 50
    if fault == "cut short":
        del body[middle:]
    elif fault == "corrupt":
        body[middle] ^= 0xFF
    path.write_bytes(body)
    message = refusal(name)
    assert message.startswith(f"{path} is not the whole {name} file")
    assert message.endswith(f"replace it with {OFFICIAL[name].url}")
    assert files_in(cache) == [path.name]


def test_rows_out_of_order_are_refused(small, cache):
    small("dsprites").keep(slice(None, None, -1)).write(OFFICIAL["dsprites"].location(cache))
    assert "not the whole grid in order" in refusal("dsprites")
