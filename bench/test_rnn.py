"""The default RNN beside a linear model of character n-grams, on one fold of five.

The defaults were tuned on fold 0 with seed 0. Keep tuning there, so that this fold can judge them.
"""

import time

import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import cvkernel as cvk
from bench.everyday import reviews
from bench.harness import FIGURES
from cvkernel.adapters import RNNAdapter
from examples.reaction_rnn import reactions
from tests.real_data import real_file

FOLD, SEED = 3, 7


def suzuki_yields():
    table = pd.read_csv(real_file("suzuki.tsv"), sep="\t", index_col=0)
    return table["rxn"], table["y"]


def contest_yields():
    table = pd.read_csv(real_file("round1_train_data.csv"))
    return reactions(table), table["Yield"]


WORK = {
    "Suzuki yields": (suzuki_yields, "smiles", "r2", lambda linear: 0.75),
    "Contest yields": (contest_yields, "smiles", "r2", lambda linear: linear),
    "Reviews": (reviews, "char", "accuracy", lambda linear: linear - 0.02),
}
"""The data, the tokeniser, the metric, and the least score given the linear model's."""


@pytest.mark.parametrize("work", WORK)
def test_default_rnn(benchmark, work):
    load, tokenizer, metric, least = WORK[work]
    X, y = load()
    fold = cvk.make_folds(len(y))[FOLD]

    def score(model):
        start = time.process_time()
        result = cvk.evaluate(model, X, y, cv=[fold], scoring=metric, seed=SEED, n_jobs=1)
        return result.pooled[metric], time.process_time() - start

    # In SMILES, lower case marks an aromatic atom.
    ngrams = TfidfVectorizer(analyzer="char", ngram_range=(2, 4), lowercase=tokenizer != "smiles")
    linear, linear_seconds = score(
        make_pipeline(ngrams, Ridge() if metric == "r2" else LogisticRegression())
    )
    ours, seconds = benchmark.pedantic(score, (RNNAdapter(tokenizer=tokenizer),), rounds=1)
    FIGURES.append(
        (
            f"Default RNN, {work}: {metric}",
            f"{ours:.3f} in {seconds:.1f} s of CPU; linear {linear:.3f} in {linear_seconds:.1f} s",
            f"{least(linear):.3f}",
            ours >= least(linear),
        )
    )
