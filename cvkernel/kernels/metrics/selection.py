"""An exact weighted quantile of several sorted runs, each shifted by a centre of its own."""

import numpy as np

from cvkernel.kernels.jit import Array, as_kernel_input, kernel
from cvkernel.kernels.threads import map_chunks

_CHUNK_CENTRES = 1 << 14


@kernel
def _first_above(values: Array, start: int, stop: int, centre: float, limit: float) -> int:
    while start < stop:
        middle = (start + stop) // 2
        # The sum itself is compared, since `limit - centre` would round differently.
        if centre + values[middle] > limit:
            stop = middle
        else:
            start = middle + 1
    return start


@kernel
def _select(centres: Array, values: Array, bounds: Array, totals: Array, spare: float) -> Array:
    """Quickselect for each row of `centres`, with a window of candidates in each run."""
    n_runs = len(bounds) - 1
    starts, stops, cuts = bounds[:-1].copy(), bounds[1:].copy(), bounds[1:].copy()
    found, state = np.empty(len(centres)), 1
    for row in range(len(centres)):
        for run in range(n_runs):
            starts[run], stops[run] = bounds[run], bounds[run + 1]
        n_left = len(values)
        while n_left:
            state = state * 48271 % 2147483647  # a random pivot, so that no order is a slow one
            owner, place = 0, state % n_left
            while place >= stops[owner] - starts[owner]:
                place -= stops[owner] - starts[owner]
                owner += 1
            pivot, above = centres[row, owner] + values[starts[owner] + place], 0.0
            for run in range(n_runs):
                cuts[run] = _first_above(values, starts[run], stops[run], centres[row, run], pivot)
                above += totals[bounds[run + 1]] - totals[cuts[run]]
            if above <= spare:
                found[row] = pivot
            n_left, below = 0, np.nextafter(pivot, -np.inf)
            for run in range(n_runs):
                if above > spare:
                    starts[run] = cuts[run]
                else:
                    centre = centres[row, run]
                    stops[run] = _first_above(values, starts[run], cuts[run], centre, below)
                n_left += stops[run] - starts[run]
    return found


def upper_quantiles(
    centres: Array, values: Array, bounds: Array, totals: Array, spare: float
) -> Array:
    """For each row, find the least `centres[row, run] + value` with at most `spare` weight above.

    `values` are sorted within each run `bounds[run]:bounds[run + 1]`, and `totals[i]` is the weight
    of the first `i` of them. The sums are never all formed: a row takes some log² steps per run.
    """
    assert centres.shape[1] == len(bounds) - 1 and bounds[-1] == len(values) == len(totals) - 1
    assert spare >= 0 and len(values)
    if not (np.isfinite(values).all() and np.isfinite(centres).all()):
        raise ValueError("The predictions or their residuals include NaN or infinity.")
    centres, values, totals = (
        as_kernel_input(np.asarray(array, np.float64)) for array in (centres, values, totals)
    )
    bounds = as_kernel_input(bounds.astype(np.int64))
    parts = map_chunks(
        lambda rows: _select(centres[rows], values, bounds, totals, float(spare)),
        len(centres),
        max(_CHUNK_CENTRES // centres.shape[1], 1),
    )
    return np.concatenate(parts)
