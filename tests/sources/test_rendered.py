"""The renderers against closed forms."""

import colorsys

import numpy as np
import pytest
from matplotlib.path import Path as Polygon
from scipy.ndimage import binary_dilation, binary_erosion

from lightning_corrdis.factors.space import DSPRITES, SHAPES3D
from lightning_corrdis.sources import open_source


def scene(floor=0, wall=3, colour=6, size=7, shape=2, azimuth=7, side=64):
    rows = SHAPES3D.rows(np.array([[floor, wall, colour, size, shape, azimuth]]))
    return open_source("shapes3d_rendered", side).images(rows)[0].permute(1, 2, 0).numpy()


def cover(**factors):
    """The object's share of each pixel, shading included: what its colour alone changes."""
    return (scene(colour=5, **factors) - scene(colour=0, **factors))[..., 2]


@pytest.mark.parametrize("shape", range(3))
def test_sprites_equal_a_test_of_every_pixel(shape):
    factors = np.random.default_rng(shape).integers(DSPRITES.sizes, size=(60, 5))
    factors[:, 0] = shape
    factors[:4, 1:] = [[5, 0, 0, 0], [5, 39, 31, 31], [5, 5, 0, 31], [0, 20, 31, 0]]
    _, scale, angle, x, y = factors.T[:, :, None, None]
    scale, angle = 0.5 + scale / 10, angle * 2 * np.pi / 39
    down, across = np.indices((64, 64)) + 0.5
    dx, dy = across - 16 - 32 * x / 31, down - 16 - 32 * y / 31
    u = (dx * np.cos(angle) - dy * np.sin(angle)) / scale
    w = (dx * np.sin(angle) + dy * np.cos(angle)) / scale
    if shape == 0:
        inside = np.maximum(abs(u), abs(w)) <= 9.6
    elif shape == 1:
        inside = (u / 12.8) ** 2 + (w / 7.2) ** 2 <= 1
    else:
        t = np.linspace(0, 2 * np.pi, 1000)
        lobes = 13 * np.cos(t) - 5 * np.cos(2 * t) - 2 * np.cos(3 * t) - np.cos(4 * t)
        heart = Polygon(np.c_[9.6 * np.sin(t) ** 3, -1.438 - 0.6618 * lobes])
        inside = np.hypot(u, w) < 14
        inside[inside] = heart.contains_points(np.c_[u[inside], w[inside]])
    images = open_source("dsprites_rendered", 64).images(DSPRITES.rows(factors))[:, 0].numpy()
    assert set(np.unique(images)) == {0, 1}
    assert (images != inside).sum() <= inside.sum() / 2000


@pytest.mark.parametrize("hue", [0, 3, 9])
def test_each_colour_factor_paints_its_own_surface(hue):
    other = (hue + 5) % 10
    places = {"floor": (62, 3), "wall": (25, 5), "colour": (36, 30)}
    for surface, place in places.items():
        image = scene(**dict.fromkeys(places, other) | {surface: hue})
        expected = colorsys.hsv_to_rgb(hue / 10, 1, 1)
        np.testing.assert_allclose(image[place] / image[place].max(), expected, atol=1e-6)
        np.testing.assert_allclose(255 * image[0, 0], (153, 226, 249), atol=1e-4)


@pytest.mark.parametrize("size", [0, 7])
def test_the_sphere_is_as_large_as_a_pinhole_camera_shows_it(size):
    radius = 0.42 * (0.75 + 0.5 * size / 7)
    focal = 32 / np.tan(np.radians(44.3 / 2))
    shown = focal * np.tan(np.arcsin(radius / np.hypot(2.81, 0.779 - radius)))
    assert (cover(size=size) > 0.35).sum() == pytest.approx(np.pi * shown**2, rel=0.05)


def test_the_corner_moves_from_right_to_left_as_in_the_official_animation():
    def side_wall(azimuth):
        return np.flatnonzero(scene(size=0, azimuth=azimuth)[25, :, 1] < 0.8)

    assert side_wall(0).min() > 40 and side_wall(14).max() < 24 and not len(side_wall(7))


def test_the_shadow_falls_to_the_right():
    dark = (scene()[50:, :, 0] < 0.35) & (cover()[50:] == 0)
    assert np.nonzero(dark)[1].mean() > 34


def test_every_scene_differs_even_at_16_pixels():
    images = open_source("shapes3d_rendered", 16).images(36 * 480 + np.arange(480))
    assert len({image.numpy().tobytes() for image in images}) == 480


@pytest.mark.parametrize(("shape", "height"), [(0, 0.707), (1, 0.765), (2, 0.84), (3, 1.308)])
def test_each_solid_covers_the_pixels_whose_rays_meet_it_in_small_steps(shape, height):
    down, across = (np.indices((64, 64)) + 0.5 - 32) / 32 * np.tan(np.radians(44.3 / 2))
    pitch, steps = np.radians(0.74), np.linspace(2.2, 3.4, 100)[:, None, None]
    x = steps * across / 1.25
    y = (steps * (np.cos(pitch) - down * np.sin(pitch)) - 2.81) / 1.25
    z = (0.779 - steps * (np.sin(pitch) + down * np.cos(pitch))) / 1.25
    radius = (0.707 / 2, 0.369, 0.42, 0.317)[shape]
    if shape < 2:
        wide = np.hypot(x, y) if shape else np.maximum(abs(x), abs(y))
        inside = (wide <= radius) & (z >= 0) & (z <= height)
    else:
        inside = np.hypot(np.hypot(x, y), z - z.clip(radius, height - radius)) <= radius
    met, drawn = inside.any(axis=0), cover(shape=shape)
    assert met.sum() > 300
    assert drawn[binary_erosion(met)].min() > 0.6
    assert not drawn[~binary_dilation(met, np.ones((3, 3)))].any()


def test_the_pixels_behind_published_scores_stay_as_they_are():
    images = open_source("shapes3d_rendered", 32).images(np.arange(0, 480_000, 997))
    means = [0.493676, 0.568067, 0.590895]
    np.testing.assert_allclose(images.double().mean((0, 2, 3)), means, atol=1e-5)
