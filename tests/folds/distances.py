"""The rules of purged and spatial folds, worked out over every pair of rows."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances


def distances(coords, geographic=False):
    coords = np.asarray(coords, float)
    return (
        6371.0088 * haversine_distances(np.radians(coords)) if geographic else cdist(coords, coords)
    )


def unpurged(start, end, valid, embargo_end=lambda end: end):
    """List the rows that meet no validation row's span, nor the embargo after it."""
    start, end = list(start), list(end)
    barred = [(start[row], embargo_end(end[row])) for row in valid]
    return [
        row
        for row in range(len(start))
        if not any(start[row] <= last and end[row] >= first for first, last in barred)
    ]
