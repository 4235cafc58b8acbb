"""Where rays meet the four solids of Shapes3D.

Each solid has size 1 and stands on the origin, with z up. Vectors are (3, rays).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from lightning_corrdis.arrays import Array

Span = tuple[Array, Array]
"""The values of t at which `start + t * ray` enters and leaves a convex region; NaN if never."""


class Solid(ABC):
    """A convex solid."""

    @abstractmethod
    def entry(self, start: Array, rays: Array) -> Array:
        """The least t at which `start + t * ray` is inside, or NaN for a ray that misses."""

    @abstractmethod
    def normals(self, points: Array) -> Array:
        """Outward unit normals at points of the surface."""


@dataclass(frozen=True)
class Cube(Solid):
    """A cube whose faces are parallel to the axes."""

    edge: float

    def entry(self, start: Array, rays: Array) -> Array:
        half = self.edge / 2
        offsets = start - _up(half)
        return _overlap(*(_slab(o, ray, half) for o, ray in zip(offsets, rays, strict=True)))

    def normals(self, points: Array) -> Array:
        offsets = points - _up(self.edge / 2)
        return _unit(offsets * (np.abs(offsets) == np.abs(offsets).max(axis=0)))


@dataclass(frozen=True)
class Cylinder(Solid):
    """An upright cylinder."""

    radius: float
    height: float

    def entry(self, start: Array, rays: Array) -> Array:
        return _cylinder(start - _up(self.height / 2), rays, self.radius, self.height)

    def normals(self, points: Array) -> Array:
        on_lid = self.height - points[2] < self.radius - np.hypot(points[0], points[1])
        return np.where(on_lid, _up(1), (points - _up(1) * points[2]) / self.radius)


@dataclass(frozen=True)
class Capsule(Solid):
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


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=0)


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
