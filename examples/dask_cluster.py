"""Run the fits on a Dask cluster. The data goes to each worker once.

    python examples/dask_cluster.py [scheduler address]

Without an address, it starts two workers on this machine.
"""

import sys

from dask.distributed import Client
from sklearn.datasets import load_digits
from sklearn.svm import SVC

import cvkernel as cvk


def main(address=None):
    X, y = load_digits(return_X_y=True)
    local = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "n_workers": 2,
        "threads_per_worker": 1,
    }
    with Client(address) if address else Client(**local) as client:
        found = cvk.search(SVC(), {"C": [0.1, 1, 10]}, X, y, scoring="accuracy", executor=client)
    print(found.summary())
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
