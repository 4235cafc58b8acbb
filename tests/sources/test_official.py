"""Finding, downloading and converting the official datasets, against a local server."""

import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import h5py
import numpy as np
import pytest

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, MPI3D, SHAPES3D
from lightning_corrdis.sources import open_source
from lightning_corrdis.sources.official import DATASETS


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


@pytest.mark.parametrize("name", ["dsprites", "shapes3d", "mpi3d_complex"])
def test_a_missing_set_is_fetched_once(server, publish, everything, cache, name):
    content = publish(name)
    np.testing.assert_array_equal(everything(open_source(name, 64)), content.pixels)
    open_source(name, 8).prepare()
    assert len(server.requests) == 1
    (cache / "plain").touch()
    assert DATASETS[name].location(cache).stat().st_mode == (cache / "plain").stat().st_mode


def test_a_download_holds_a_small_part_of_the_file(server, cache):
    dataset, body = DATASETS["dsprites"], bytes(40_000_000)
    server.files[f"/{dataset.location(cache).name}"] = body
    source = open_source("dsprites", 8)
    tracemalloc.start()
    try:
        with pytest.raises(CorrdisError):
            source.prepare()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert len(server.requests) == 1
    assert peak < len(body) / 5


def test_what_a_killed_download_left_is_cleared(publish, cache):
    publish("dsprites")
    target = DATASETS["dsprites"].location(cache)
    left = target.with_name(f".{target.name}.download") / "tmp1234"
    left.parent.mkdir(parents=True)
    left.write_bytes(b"half")
    open_source("dsprites", 8).prepare()
    assert files_in(target.parent) == [target.name]


def test_runs_that_start_together_download_once(server, publish, everything):
    content = publish("dsprites")
    with ThreadPoolExecutor(3) as pool:
        for images in pool.map(everything, [open_source("dsprites", 64) for _ in range(3)]):
            np.testing.assert_array_equal(images, content.pixels)
    assert len(server.requests) == 1


def test_a_large_download_must_be_asked_for(server, tmp_path):
    assert "`corrdis data download mpi3d_real`" in refusal("mpi3d_real")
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
    path = older.write(DATASETS["mpi3d_toy"].location(cache))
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
        ("dsprites", "dead link", "404"),
        ("mpi3d_toy", "breaks off", "connection"),
        ("dsprites", "a web page", "arrived"),
        ("mpi3d_toy", "a web page", "arrived"),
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
    assert cause in message and DATASETS[name].url in message
    assert message.endswith(str(DATASETS[name].location(cache)))
    assert not files_in(cache)

    server.breaks_off = False
    publish(name)
    open_source(name, 8).prepare()
    assert len(files_in(cache)) == 2


def test_no_connection_says_what_to_put_where(small, cache, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}/3dshapes.h5"
        unreachable = replace(DATASETS["shapes3d"], downloads={url: None})
        monkeypatch.setitem(DATASETS, "shapes3d", unreachable)
        message = refusal("shapes3d")
    assert url in message
    assert message.endswith(str(cache / "3dshapes" / "3dshapes.h5"))


@pytest.mark.parametrize("name", ["dsprites", "shapes3d", "mpi3d_toy"])
@pytest.mark.parametrize("fault", ["cut short", "corrupt", "a part"])
def test_a_wrong_file_is_refused_by_name(small, cache, name, fault):
    content = small(name).keep(slice(-1 if fault == "a part" else None))
    path = content.write(DATASETS[name].location(cache))
    body = bytearray(path.read_bytes())
    middle = len(body) // 2
    if name == "shapes3d":
        with h5py.File(path) as file:
            middle = file["images"].id.get_chunk_info(80).byte_offset + 50
    if fault == "cut short":
        del body[middle:]
    elif fault == "corrupt":
        body[middle] ^= 0xFF
    path.write_bytes(body)
    message = refusal(name)
    assert message.startswith(str(path))
    assert message.endswith(DATASETS[name].url)
    assert files_in(cache) == [path.name]


def test_rows_out_of_order_are_refused(small, cache):
    path = DATASETS["dsprites"].location(cache)
    small("dsprites").keep(slice(None, None, -1)).write(path)
    assert refusal("dsprites").startswith(str(path))
