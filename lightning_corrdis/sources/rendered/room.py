"""Ray-trace the room of Shapes3D, without its colours.

The room is square and open to the sky, with z up. The object stands at its centre and the camera
circles it. Every constant is fitted to real images. Vectors are (3, rays).
"""

from collections.abc import Iterator

import numpy as np

from lightning_corrdis.arrays import Array
from lightning_corrdis.sources.rendered.solids import Capsule, Cube, Cylinder, Solid

SIDE = 64
FLOOR, WALL, OBJECT, SKY = SURFACES = range(4)

SIZES = np.linspace(0.75, 1.25, 8)
SHAPES = (Cube(0.707), Cylinder(0.369, 0.765), Capsule(0.420, 0.840), Capsule(0.317, 1.308))
AZIMUTHS = np.radians(np.linspace(-30, 30, 15))

_FIELD_OF_VIEW, _PITCH = np.radians([44.3, 0.74])
_CAMERA_DISTANCE, _CAMERA_HEIGHT = 2.81, 0.779
_SIDE_WALLS, _BACK_WALL, _WALL_HEIGHT = 3.34, 3.56, 1.915
_LIGHT = np.array([[-1.32], [0.57], [7.0]])
_SHADOW_GAIN, _SIDE_WALL_GAIN, _BACK_WALL_GAIN = 0.32, 0.64, 0.98

_SAMPLES = np.array([[3, 7, 1, 5], [1, 3, 5, 7]]) / 8
"""The column and row, within a pixel, of its four rays: a rotated grid."""


def shading_maps() -> Array:
    """How brightly each surface shows in each pixel of each scene.

    Returns:
        uint8 (size, shape, azimuth, row, column, surface). An image is a scene's maps times the
        colours of the floor, wall, object and sky.
    """
    maps = np.empty((len(SIZES), len(SHAPES), len(AZIMUTHS), SIDE, SIDE, len(SURFACES)), np.uint8)
    for azimuth, angle in enumerate(AZIMUTHS):
        view = _View(angle)
        for shape, solid in enumerate(SHAPES):
            maps[::-1, shape, azimuth] = list(view.shrinking(solid))
    return maps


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
        self._trace_room()

    def _trace_room(self) -> None:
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

    def shrinking(self, solid: Solid) -> Iterator[Array]:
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
