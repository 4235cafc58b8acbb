"""The datasets that have a name, and where their files are."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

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
        shared = os.environ.get("DISENTANGLEMENT_LIB_DATA")
        for root in [cache, Path(shared).expanduser()] if shared else [cache]:
            usual = self.location(root)
            for path in (usual, *map(usual.with_suffix, self.other_suffixes)):
                if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises without permission)
                    return path
        return None

    def converted_name(self, space: FactorSpace) -> str:
        """The name of one release's conversions in the cache."""
        return f"{self.name}-{space.combinations}"


def _mpi3d(kind: str) -> Dataset:
    name = f"mpi3d_{kind}"
    return Dataset(
        name=name,
        spaces=(MPI3D, replace(MPI3D, sizes=(4, 4, 2, 3, 3, 40, 40))),
        channels=3,
        licence="CC BY 4.0",
        url=f"https://huggingface.co/datasets/waleedgondal/mpi3d/resolve/main/{name}.npz",
        size=MPI3D.combinations * SIDE * SIDE * 3,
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

OFFICIAL = {
    dataset.name: dataset
    for dataset in (_DSPRITES, _SHAPES3D, *map(_mpi3d, ("toy", "realistic", "real")))
}
RENDERED = {"shapes3d_rendered": SHAPES3D, "dsprites_rendered": DSPRITES}
NAMES = (*RENDERED, *OFFICIAL)
