"""A look-alike of Shapes3D, ray-traced from constants that are fitted to real images.

The room is square and open to the sky, with z up. The object stands at its centre and the camera
circles it. Vectors are (3, rays). A solid has size 1 and stands on the origin; its `entry` is the
least t at which `start + t * ray` is inside, or NaN for a ray that misses, and its `normals` point
outward from points of its surface.
"""

import colorsys
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from lightning_corrdis.arrays import Array, IntArray
from lightning_corrdis.factors.space import SHAPES3D
from lightning_corrdis.io.pixels import resize
from lightning_corrdis.sources.base import send
from lightning_corrdis.sources.rendered import SIDE, RenderedSource

FLOOR, WALL, OBJECT, SKY = SURFACES = range(4)
SIZES = np.linspace(0.75, 1.25, 8)
AZIMUTHS = np.radians(np.linspace(-30, 30, 15))

_FIELD_OF_VIEW, _PITCH = np.radians([44.3, 0.74])
_CAMERA_DISTANCE, _CAMERA_HEIGHT = 2.81, 0.779
_SIDE_WALLS, _BACK_WALL, _WALL_HEIGHT = 3.34, 3.56, 1.915
_LIGHT = np.array([[-1.32], [0.57], [7.0]])
_SHADOW_GAIN, _SIDE_WALL_GAIN, _BACK_WALL_GAIN = 0.32, 0.64, 0.98

_SAMPLES = np.array([[3, 7, 1, 5], [1, 3, 5, 7]]) / 8
"""The column and row, within a pixel, of its four rays: a rotated grid."""
_SKY = (153, 226, 249)
_CACHED_PIXELS = 2**15
"""So many pixels are coloured at a time on a CPU, to stay in its cache."""

Span = tuple[Array, Array]
"""The values of t at which `start + t * ray` enters and leaves a convex region; NaN if never."""


class RenderedShapes3D(RenderedSource):
    """The 480,000 rows of Shapes3D, each the product of a scene's shading maps and a palette.

    The three colours choose one of 1,000 palettes; size, shape and azimuth one of 480 scenes. Both
    hold integers up to 255, so a GPU's reduced-precision matrix products lose nothing of them.
    """

    name = "shapes3d_rendered"
    space = SHAPES3D
    channels = 3

    def images(self, rows: IntArray) -> Tensor:
        maps, palettes = self._tables
        palette, scene = send(np.array(np.divmod(rows, len(maps)), np.int64), self._device)
        shading, colours = maps.index_select(0, scene), palettes.index_select(0, palette)
        channels, height, width = self.shape
        # With beta=0, MPS still multiplies what the buffer holds, and that may be NaN.
        allocate = colours.new_zeros if self._device.type == "mps" else colours.new_empty
        pixels = allocate(len(rows), height * width, channels)
        cached = _CACHED_PIXELS // (height * width)
        step = max(1, cached if self._device.type == "cpu" else len(rows))
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            # Autocast leaves an in-place product in float32.
            pixels[part].baddbmm_(shading[part].float(), colours[part], beta=0, alpha=255**-2)
            pixels[part].clamp_(max=1)
        return pixels.view(len(rows), height, width, channels).permute(0, 3, 1, 2)

    def _make_tables(self) -> tuple[Tensor, ...]:
        """Maps (scenes, pixels, surfaces) and palettes (palettes, surfaces, channels)."""
        maps = torch.from_numpy(resize(_shading_maps(), self._size, self.framing)).flatten(1, 2)
        hues = [colorsys.hsv_to_rgb(step / 10, 1, 255) for step in range(10)]
        palettes = [(*colours, _SKY) for colours in itertools.product(hues, repeat=3)]
        return maps, torch.tensor(palettes, dtype=torch.float32).round()


@cache
def _shading_maps() -> Array:
    """How brightly each surface shows, as uint8 (scene, row, column, surface)."""
    solids: list[_Cube | _Cylinder | _Capsule]
    solids = [_Cube(0.707), _Cylinder(0.369, 0.765), _Capsule(0.420, 0.840), _Capsule(0.317, 1.308)]
    maps = np.empty((len(SIZES), len(solids), len(AZIMUTHS), SIDE, SIDE, len(SURFACES)), np.uint8)
    for azimuth, angle in enumerate(AZIMUTHS):
        view = _View(angle)
        for shape, solid in enumerate(solids):
            maps[::-1, shape, azimuth] = list(view.shrinking(solid))
    return maps.reshape(-1, SIDE, SIDE, len(SURFACES))


class _View:
    """The rays of one camera position, and the empty room that they see."""

    def __init__(self, azimuth: float) -> None:
        back = np.array([[np.sin(azimuth)], [-np.cos(azimuth)], [0]])
        right = np.array([[np.cos(azimuth)], [np.sin(azimuth)], [0]])
        up = np.array([[0], [0], [1]])
        ahead = -back * np.cos(_PITCH) - up * np.sin(_PITCH)
        down = np.cross(ahead, right, axis=0)
        rows, columns = np.indices((SIDE, SIDE))
        pixels = np.stack([columns, rows]).reshape(2, 1, -1) + _SAMPLES[:, :, None]
        x, y = (2 * pixels.reshape(2, -1) / SIDE - 1) * np.tan(_FIELD_OF_VIEW / 2)

        self.eye = _CAMERA_DISTANCE * back + _CAMERA_HEIGHT * up
        self.rays = ahead + x * right + y * down

        x, y, z = self.rays
        to_side = (np.copysign(_SIDE_WALLS, x) - self.eye[0]) / x
        to_back = (_BACK_WALL - self.eye[1]) / y
        to_wall = np.minimum(to_side, to_back)
        height = self.eye[2] + to_wall * z
        floor, sky = height < 0, height > _WALL_HEIGHT
        wall_gain = np.where(to_side < to_back, _SIDE_WALL_GAIN, _BACK_WALL_GAIN)

        self.points = self.eye + np.where(floor, -self.eye[2] / z, to_wall) * self.rays
        self.room = np.zeros((len(z), len(SURFACES)), np.float32)
        self.room[:, FLOOR] = floor * _floor_gain(self.points)
        self.room[:, WALL] = ~(floor | sky) * wall_gain
        self.room[:, SKY] = sky

    def shrinking(self, solid: "_Cube | _Cylinder | _Capsule") -> Iterator[Array]:
        """The maps of a solid at each size, from the largest down.

        Each size lies within the one before, so only the rays that met that one are traced again.
        """
        seen = np.arange(len(self.room))
        shaded = np.flatnonzero(self.room[:, FLOOR])
        for size in SIZES[::-1]:
            gains = self.room.copy()

            to_floor = self.points[:, shaded] - _LIGHT
            shaded = shaded[~np.isnan(solid.entry(_LIGHT / size, to_floor))]
            gains[shaded, FLOOR] = _SHADOW_GAIN

            distance = solid.entry(self.eye / size, self.rays[:, seen])
            seen, distance = seen[~np.isnan(distance)], distance[~np.isnan(distance)]
            normals = solid.normals(self.eye / size + distance * self.rays[:, seen])
            gains[seen] = 0
            gains[seen, OBJECT] = _object_gain(normals)

            yield np.rint(255 * gains.reshape(-1, SIDE, SIDE, len(SURFACES)).mean(axis=0))


def _floor_gain(points: Array) -> Array:
    """A pool of light that fades towards the far right corner."""
    squared_distance = (points[0] + 1.60) ** 2 + (points[1] - 0.43) ** 2
    return np.minimum(1, 1.34 / (1 + 0.076 * squared_distance))


def _object_gain(normals: Array) -> Array:
    """Ambient light, and diffuse light from the upper left front."""
    return np.minimum(1, 0.68 + np.maximum(0, np.dot([-0.16, -0.26, 0.29], normals)))


@dataclass(frozen=True)
class _Cube:
    """A cube whose faces are parallel to the axes."""

    edge: float

    def entry(self, start: Array, rays: Array) -> Array:
        half = self.edge / 2
        offsets = start - _up(half)
        return _overlap(*(_slab(o, ray, half) for o, ray in zip(offsets, rays, strict=True)))

    def normals(self, points: Array) -> Array:
        offsets = points - _up(self.edge / 2)
        outward = offsets * (np.abs(offsets) == np.abs(offsets).max(axis=0))
        return outward / np.linalg.norm(outward, axis=0)


@dataclass(frozen=True)
class _Cylinder:
    """An upright cylinder."""

    radius: float
    height: float

    def entry(self, start: Array, rays: Array) -> Array:
        return _cylinder(start - _up(self.height / 2), rays, self.radius, self.height)

    def normals(self, points: Array) -> Array:
        on_lid = self.height - points[2] < self.radius - np.hypot(points[0], points[1])
        return np.where(on_lid, _up(1), (points - _up(1) * points[2]) / self.radius)


@dataclass(frozen=True)
class _Capsule:
    """An upright capsule. One whose height is twice its radius is a sphere."""

    radius: float
    height: float

    def entry(self, start: Array, rays: Array) -> Array:
        shaft = self.height - 2 * self.radius
        middle = _cylinder(start - _up(self.height / 2), rays, self.radius, shaft)
        bottom, _ = _ball(start - _up(self.radius), rays, self.radius)
        top, _ = _ball(start - _up(self.radius + shaft), rays, self.radius)
        return np.fmin(middle, np.fmin(bottom, top))

    def normals(self, points: Array) -> Array:
        axis = _up(1) * points[2].clip(self.radius, self.height - self.radius)
        return (points - axis) / self.radius


def _up(height: float) -> Array:
    return np.array([[0], [0], [height]], np.float64)


def _slab(start: Array, rays: Array, half: float) -> Span:
    """The span between two planes, along one coordinate."""
    with np.errstate(divide="ignore", invalid="ignore"):
        first, second = (-half - start) / rays, (half - start) / rays
    return np.minimum(first, second), np.maximum(first, second)


def _ball(start: Array, rays: Array, radius: float) -> Span:
    """The span within `radius` of the origin. In two coordinates, that is an endless cylinder."""
    a, b, c = (rays**2).sum(axis=0), (start * rays).sum(axis=0), (start**2).sum() - radius**2
    with np.errstate(invalid="ignore"):
        root = np.sqrt(b**2 - a * c)
    return (-b - root) / a, (-b + root) / a


def _cylinder(start: Array, rays: Array, radius: float, height: float) -> Array:
    return _overlap(_ball(start[:2], rays[:2], radius), _slab(start[2], rays[2], height / 2))


def _overlap(*spans: Span) -> Array:
    """Where a ray first lies in all the spans."""
    enters, leaves = zip(*spans, strict=True)
    enter = np.max(enters, axis=0)
    return np.where(enter <= np.min(leaves, axis=0), enter, np.nan)
