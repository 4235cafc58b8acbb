"""The datasets that have a name, and where their files are."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from lightning_corrdis.errors import CorrdisError
from lightning_corrdis.factors.space import DSPRITES, MPI3D, SHAPES3D, FactorSpace

SIDE = 64
"""The width and height of every official image."""


@dataclass(frozen=True)
class Dataset:
    """An official dataset.

    Attributes:
        spaces: Its factors in each release, the one at `url` first.
        size: About how many bytes the download has.
        checksum: As `algorithm:digest`, where a trustworthy one is known.
        folder: The subfolder that holds its file, named as in disentanglement_lib.
        other_suffixes: Those of the other formats in which it is published.
    """

    name: str
    spaces: tuple[FactorSpace, ...]
    channels: int
    licence: str
    url: str
    size: int
    checksum: str | None
    folder: str
    other_suffixes: tuple[str, ...] = ()

    def location(self, root: Path) -> Path:
        """Where the file belongs under the cache, or under disentanglement_lib's folder."""
        return root / self.folder / self.url.rpartition("/")[2]

    def find(self, cache: Path) -> Path | None:
        """The file, if it is in the cache or under `$DISENTANGLEMENT_LIB_DATA`."""
        for root in _roots(cache):
            usual = self.location(root)
            by_name = usual.with_stem(self.name)
            for path in (usual, by_name, *map(usual.with_suffix, self.other_suffixes)):
                if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises without permission)
                    return path
        return None

    def converted_name(self, space: FactorSpace) -> str:
        """The name of one release's conversions in the cache."""
        return f"{self.name}-{space.combinations}"


@dataclass(frozen=True)
class FolderDataset:
    """An official dataset that is a folder of files, which only `data download` fetches.

    Attributes:
        urls: Each download, with its checksum as `algorithm:digest`.
        folder: The subfolder that holds its files, named as in disentanglement_lib.
        pattern: Matches those files.
    """

    name: str
    space: FactorSpace
    rows: int
    channels: int
    urls: dict[str, str]
    folder: str
    pattern: str

    def find(self, cache: Path) -> Path | None:
        """The folder, if it is in the cache or under `$DISENTANGLEMENT_LIB_DATA`."""
        folders = (root / self.folder for root in _roots(cache))
        return next((folder for folder in folders if any(folder.glob(self.pattern))), None)

    def require_whole(self, folder: str, rows: int) -> None:
        """Refuse to call a part of the dataset by its name."""
        if rows != self.rows:
            raise CorrdisError(
                f"{folder} has {rows:,} of the {self.rows:,} images of {self.name}: add the other "
                "files, or give the folder's path as the source to use these alone"
            )


def _roots(cache: Path) -> list[Path]:
    shared = os.environ.get("DISENTANGLEMENT_LIB_DATA")
    return [cache, Path(shared).expanduser()] if shared else [cache]


def _mpi3d(kind: str) -> Dataset:
    name, smaller = f"mpi3d_{kind}", replace(MPI3D, sizes=(4, 4, 2, 3, 3, 40, 40))
    spaces = (smaller,) if kind == "complex" else (MPI3D, smaller)
    file = "real3d_complicated_shapes_ordered" if kind == "complex" else name
    return Dataset(
        name=name,
        spaces=spaces,
        channels=3,
        licence="CC BY 4.0",
        url=f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/{file}.npz",
        size=spaces[0].combinations * SIDE * SIDE * 3,
        checksum=None,
        folder=name,
    )


_DSPRITES = Dataset(
    name="dsprites",
    spaces=(DSPRITES,),
    channels=1,
    licence="Apache-2.0",
    url="https://raw.githubusercontent.com/google-deepmind/dsprites-dataset/"
    "fa310c66517cfc1939d77fe17c725154efc97127/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz",
    size=27_000_000,
    checksum="md5:7da33b31b13a06f4b04a70402ce90c2e",
    folder="dsprites",
    other_suffixes=(".hdf5",),
)
_SHAPES3D = Dataset(
    name="shapes3d",
    spaces=(SHAPES3D,),
    channels=3,
    licence="Apache-2.0",
    url="https://storage.googleapis.com/3d-shapes/3dshapes.h5",
    size=267_573_662,
    checksum="sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785",
    folder="3dshapes",
)
_CARS = FolderDataset(
    name="cars3d",
    space=FactorSpace(("elevation", "azimuth", "object"), (4, 24, 183)),
    rows=17_568,
    channels=3,
    urls={
        "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz": (
            "md5:4e866a7919c1beedf53964e6f7a23686"
        )
    },
    folder="cars",
    pattern="car_*_mesh.mat",
)
_NORB_HASHES = {
    "5x46789x9x18x6x2x96x96-training": (
        "5ffd6272a07d32695ee1082a26a41a93a37aab8c28da047f8c34ed348d214873",
        "2784e542c1922060691090952b6cd6278879a216c90f81476f0f00256d42cdaa",
        "de7eb932ebe7a4ee16217fead60660d0eb3d23632c2f4d1c51f88c501c17bf32",
    ),
    "5x01235x9x18x6x2x96x96-testing": (
        "cf7104eed3e51174d2f65b66d1e5878b9da233b886f161b0d88f4510ba2c7474",
        "ecaf6d5bb8c3bc5eab9cf0258f6d2198dd474e016e374836fc097f2e5ff509ff",
        "16adf314226327ee006d1a44db8cfef52773c06c829951d5653a9f6f310248a2",
    ),
}
_NORB_URL = "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/smallnorb-{}-{}.mat.gz"
_NORB = FolderDataset(
    name="smallnorb",
    space=FactorSpace(("category", "elevation", "azimuth", "lighting"), (5, 9, 18, 6)),
    rows=48_600,
    channels=1,
    urls={
        _NORB_URL.format(half, kind): f"sha256:{digest}"
        for half, digests in _NORB_HASHES.items()
        for kind, digest in zip(("dat", "cat", "info"), digests, strict=True)
    },
    folder="small_norb",
    pattern="smallnorb-*.mat*",
)

OFFICIAL = {
    dataset.name: dataset
    for dataset in (_DSPRITES, _SHAPES3D, *map(_mpi3d, ("toy", "realistic", "real", "complex")))
}
RENDERED = {"shapes3d_rendered": SHAPES3D, "dsprites_rendered": DSPRITES}
FOLDERS = {dataset.name: dataset for dataset in (_CARS, _NORB)}
BUNDLED = {"digits": (1_797, 1), "breast_cancer": (569, 2)}
"""The numbers of rows and of factors of the sources that come with scikit-learn."""
NAMES = (*RENDERED, *OFFICIAL, *FOLDERS, *BUNDLED)
RESERVED = (*RENDERED, "dsprites", "shapes3d", "mpi3d_toy", "mpi3d_realistic", "mpi3d_real")
"""Names that mean their dataset even beside a file or folder of that name."""
