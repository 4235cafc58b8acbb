"""The datasets that have a name, and where their files are."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from lightning_corrdis.factors.space import DSPRITES, MPI3D, SHAPES3D, FactorSpace
from lightning_corrdis.io.cache import cached_sides, human_size

SIDE = 64
"""The width and height of every official image."""


@dataclass(frozen=True)
class Dataset:
    """A dataset that is one file, a folder of files, or needs no download.

    Attributes:
        spaces: Its factors in each release, the current one first.
        downloads: Each address, with its checksum as `algorithm:digest` where one is trusted.
        size: About how many bytes they have, where that is known.
        folder: The subfolder that holds its files, named as in disentanglement_lib.
        pattern: Matches its files, if it is a folder of them.
    """

    name: str
    rows: int
    spaces: tuple[FactorSpace, ...]
    channels: int = 1
    downloads: Mapping[str, str | None] = field(default_factory=dict)
    size: int = 0
    licence: str = ""
    folder: str = ""
    pattern: str = ""

    @property
    def space(self) -> FactorSpace:
        """The factors of the current release."""
        return self.spaces[0]

    @property
    def url(self) -> str:
        """The address of its first or only download."""
        return next(iter(self.downloads))

    def location(self, root: Path, url: str | None = None) -> Path:
        """Where a download belongs under the cache, or under disentanglement_lib's folder."""
        return root / self.folder / (url or self.url).rpartition("/")[2]

    def find(self, cache: Path) -> Path | None:
        """The file or folder, if it is in the cache or under `$DISENTANGLEMENT_LIB_DATA`."""
        shared = os.environ.get("DISENTANGLEMENT_LIB_DATA")
        roots = [cache, Path(shared).expanduser()] if shared else [cache]
        if self.pattern:
            folders = (root / self.folder for root in roots)
            return next((folder for folder in folders if any(folder.glob(self.pattern))), None)
        files = (
            file
            for usual in map(self.location, roots)
            for file in (usual, usual.with_stem(self.name), usual.with_suffix(".hdf5"))
        )
        return next(filter(os.path.isfile, files), None)  # Path.is_file raises without permission.

    def converted_name(self, space: FactorSpace) -> str:
        """The name of one release's conversions in the cache."""
        return f"{self.name}-{space.combinations}"

    def state(self, cache: Path) -> str:
        """What there is of it on this machine, in a few words."""
        if not self.downloads:
            return "needs no download"
        names = map(self.converted_name, self.spaces)
        sides = sorted({side for name in names for side in cached_sides(cache, name)})
        states = [f"ready at {', '.join(map(str, sides))} px"] if sides else []
        if path := self.find(cache):
            states.append(f"found at {path}")
        terms = f" ({human_size(self.size)}, {self.licence})" if self.size else ""
        return "; ".join(states) or f"not downloaded{terms}"


def _mpi3d(name: str, file: str, *spaces: FactorSpace) -> Dataset:
    rows = spaces[0].combinations
    url = f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/{file}.npz"
    return Dataset(name, rows, spaces, 3, {url: None}, rows * SIDE**2 * 3, "CC BY 4.0", name)


_SMALLER_MPI3D = replace(MPI3D, sizes=(4, 4, 2, 3, 3, 40, 40))
_DSPRITES_URL = (
    "https://raw.githubusercontent.com/google-deepmind/dsprites-dataset/"
    "fa310c66517cfc1939d77fe17c725154efc97127/dsprites_ndarray_co1sh3sc6or40x32y32_64x64.npz"
)
_SHAPES3D_HASH = "sha256:0a0f6ed98baff276a50f3a081a7434d788da63cb135a98189b2a5b5769be1785"
_CARS_URL = "http://www.scottreed.info/files/nips2015-analogy-data.tar.gz"
_NORB_URL = "https://cs.nyu.edu/~ylclab/data/norb-v1.0-small/smallnorb-{}-{}.mat.gz"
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

_ALL = (
    Dataset("shapes3d_rendered", 480_000, (SHAPES3D,), channels=3),
    Dataset("dsprites_rendered", 737_280, (DSPRITES,)),
    Dataset(
        "dsprites",
        737_280,
        (DSPRITES,),
        downloads={_DSPRITES_URL: "md5:7da33b31b13a06f4b04a70402ce90c2e"},
        size=27_000_000,
        licence="Apache-2.0",
        folder="dsprites",
    ),
    Dataset(
        "shapes3d",
        480_000,
        (SHAPES3D,),
        channels=3,
        downloads={"https://storage.googleapis.com/3d-shapes/3dshapes.h5": _SHAPES3D_HASH},
        size=267_573_662,
        licence="Apache-2.0",
        folder="3dshapes",
    ),
    *(_mpi3d(n, n, MPI3D, _SMALLER_MPI3D) for n in ("mpi3d_toy", "mpi3d_realistic", "mpi3d_real")),
    _mpi3d("mpi3d_complex", "real3d_complicated_shapes_ordered", _SMALLER_MPI3D),
    Dataset(
        "cars3d",
        17_568,
        (FactorSpace(("elevation", "azimuth", "object"), (4, 24, 183)),),
        channels=3,
        downloads={_CARS_URL: "md5:4e866a7919c1beedf53964e6f7a23686"},
        folder="cars",
        pattern="car_*_mesh.mat",
    ),
    Dataset(
        "smallnorb",
        48_600,
        (FactorSpace(("category", "elevation", "azimuth", "lighting"), (5, 9, 18, 6)),),
        downloads={
            _NORB_URL.format(half, kind): f"sha256:{digest}"
            for half, digests in _NORB_HASHES.items()
            for kind, digest in zip(("dat", "cat", "info"), digests, strict=True)
        },
        folder="small_norb",
        pattern="smallnorb-*.mat*",
    ),
    Dataset("digits", 1_797, (FactorSpace(("digit",), (10,)),)),
    Dataset("breast_cancer", 569, (FactorSpace(("diagnosis", "mean_texture"), (2, 10)),)),
)
DATASETS = {dataset.name: dataset for dataset in _ALL}
NAMES = tuple(DATASETS)
RESERVED = (
    *("shapes3d_rendered", "dsprites_rendered", "dsprites", "shapes3d"),
    *("mpi3d_toy", "mpi3d_realistic", "mpi3d_real"),
)
"""Names that mean their dataset even beside a file or folder of that name."""
