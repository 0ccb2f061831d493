"""Results made from known predictions, for the tests of what follows from them."""

import numpy as np

import cvkernel as cvk

MARKUP = "<b>$x_1$</b>"


def labels(n_rows, share=0.4, seed=0):
    y = (np.random.default_rng(seed).random(n_rows) < share).astype(int)
    y[:2] = 0, 1
    return y


def probabilities(y, signal=1.5, seed=1):
    noise = np.random.default_rng(seed).normal(size=len(y))
    return 1 / (1 + np.exp(signal * (0.5 - y) + noise))


def binary_result(n_rows=200, *, share=0.4, signal=1.5, seed=1, **options):
    y = labels(n_rows, share)
    plan = cvk.make_folds(n_rows, stratify=y)
    return cvk.from_predictions(y, probabilities(y, signal, seed), plan, **options)
