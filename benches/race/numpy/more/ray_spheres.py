"""Graphics, with vectors of three: the nearest sphere that each ray meets, and its shade."""

import numpy as np

prange = range  # Numba's, when it compiles this file


def main(centres, radii, light, size):
    image = np.zeros((size, size))
    for i in range(size):
        for j in range(size):
            ray = np.array([j / size - 0.5, i / size - 0.5, 1.0])
            ray = ray / np.sqrt(np.dot(ray, ray))
            nearest = 1e9
            for s in range(len(radii)):
                along = np.dot(centres[s], ray)
                depth = radii[s] ** 2 - np.dot(centres[s], centres[s]) + along * along
                if depth > 0 and along - np.sqrt(depth) < nearest:
                    nearest = along - np.sqrt(depth)
                    normal = (nearest * ray - centres[s]) / radii[s]
                    image[i, j] = max(np.dot(normal, light), 0.0)
    return image


def numba_main(centres, radii, light, size):
    image = np.zeros((size, size))
    for i in prange(size):
        for j in range(size):
            x, y = j / size - 0.5, i / size - 0.5
            length = np.sqrt(x * x + y * y + 1)
            x, y, z, nearest = x / length, y / length, 1 / length, 1e9
            for s in range(len(radii)):
                a, b, c = centres[s, 0], centres[s, 1], centres[s, 2]
                along = a * x + b * y + c * z
                depth = radii[s] ** 2 - (a * a + b * b + c * c) + along * along
                if depth > 0 and along - np.sqrt(depth) < nearest:
                    nearest = along - np.sqrt(depth)
                    shade = (nearest * x - a) * light[0] + (nearest * y - b) * light[1]
                    image[i, j] = max((shade + (nearest * z - c) * light[2]) / radii[s], 0.0)
    return image


def inputs(rng):
    centres = rng.uniform(-3, 3, (40, 3)) + np.array([0, 0, 9])
    light = np.array([0.48, 0.6, -0.64])
    return dict(centres=centres, radii=rng.uniform(0.2, 0.7, 40), light=light, size=300)
