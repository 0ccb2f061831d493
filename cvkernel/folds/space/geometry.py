"""Points and squares on the globe, and clusters of points."""

import numpy as np

from cvkernel.kernels.jit import Array

EARTH_KM = 6371.0088
"""The mean radius of the Earth."""
_SAMPLE, _ROUNDS = 20_000, 20


def on_sphere(latitude: Array, longitude: Array) -> Array:
    """Return points in three dimensions, where the date line and the poles are nothing special."""
    up, around = np.radians(latitude), np.radians(longitude)
    ring, height = EARTH_KM * np.cos(up), EARTH_KM * np.sin(up)
    return np.column_stack([ring * np.cos(around), ring * np.sin(around), height])


def squares_on_sphere(latitude: Array, longitude: Array, side: float) -> Array:
    """Cut the globe into bands of latitude, and each band into as many squares as fit around it."""
    n_bands = max(np.rint(np.pi * EARTH_KM / side), 1)
    band = np.minimum(np.floor((latitude + 90) / 180 * n_bands), n_bands - 1)
    around = np.rint(2 * n_bands * np.sin(np.pi * (band + 0.5) / n_bands))
    return np.column_stack([band, np.floor(longitude / 360 * around) % around])


def clusters(points: Array, count: int) -> Array:
    """Cluster distinct points by k-means, stopping before a cluster shrinks to a few outliers."""
    from scipy.cluster.vq import vq  # slow to import

    sample = points[:: 1 + len(points) // (_SAMPLE + 2 * count)]
    centres = np.array(_first_centres(sample, count))
    ids = vq(sample, centres)[0]
    for _ in range(_ROUNDS):
        sums = np.column_stack([np.bincount(ids, column) for column in sample.T])
        means = sums / np.bincount(ids)[:, None]
        ids = vq(sample, means)[0]
        if np.bincount(ids, minlength=count).min() < len(sample) / count / 4:
            break
        centres = means
    return np.asarray(vq(points, centres)[0])


def _first_centres(points: Array, count: int) -> list[Array]:
    """Halve the points along their longest side until each part gives one, so near ones adjoin."""
    ordered = points[np.lexsort((*points.T, points[:, np.ptp(points, axis=0).argmax()]))]
    if count == 1:
        return [ordered[np.abs(ordered - np.median(points, axis=0)).sum(axis=1).argmin()]]
    half = count // 2
    cut = len(points) * half // count
    return _first_centres(ordered[:cut], half) + _first_centres(ordered[cut:], count - half)
