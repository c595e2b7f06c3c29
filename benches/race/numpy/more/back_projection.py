"""Tomography, with gathers: each projection is smeared back over the image, with interpolation."""

import numpy as np

prange = range  # Numba's, when it compiles this file


def main(sinogram, angles, axis):
    image = np.zeros((len(axis), len(axis)))
    middle = sinogram.shape[1] / 2
    for a in range(len(angles)):
        along = axis[None, :] * np.cos(angles[a]) + axis[:, None] * np.sin(angles[a]) + middle
        low = np.floor(along).astype(np.int64)
        part, row = along - low, sinogram[a]
        image += (1 - part) * row[low] + part * row[low + 1]
    return image


def numba_main(sinogram, angles, axis):
    image = np.zeros((len(axis), len(axis)))
    middle, cosines, sines = sinogram.shape[1] / 2, np.cos(angles), np.sin(angles)
    for i in prange(len(axis)):
        for a in range(len(angles)):
            for j in range(len(axis)):
                along = axis[j] * cosines[a] + axis[i] * sines[a] + middle
                low = int(np.floor(along))
                part = along - low
                image[i, j] += (1 - part) * sinogram[a, low] + part * sinogram[a, low + 1]
    return image


def inputs(rng):
    angles, axis = np.linspace(0, np.pi, 120), np.linspace(-100, 100, 200)
    return dict(sinogram=rng.random((120, 300)), angles=angles, axis=axis)
