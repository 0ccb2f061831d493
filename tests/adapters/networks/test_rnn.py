from collections import Counter

import cloudpickle
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cvkernel as cvk
from cvkernel.contract.adapter import FitError
from tests.adapters.leaks import sees_scored_targets

torch = pytest.importorskip("torch")
nn = torch.nn
RNNAdapter = cvk.adapters.RNNAdapter
SequenceReader = pytest.importorskip("cvkernel_adapters.networks.rnn.sequences").SequenceReader

RNG = np.random.default_rng(0)
WORDS = ["".join(RNG.choice(list("abcd"), RNG.integers(1, 9))) for _ in range(240)]
STARTS = np.array([word[0] for word in WORDS])
SHARES = np.array([word.count("a") / len(word) for word in WORDS])
SERIES = [1000 + 50 * RNG.normal(size=(RNG.integers(2, 8), 2)) for _ in range(240)]
SPLIT = [(np.arange(180), np.arange(180, 240))]


def quick(*build, **settings):
    return RNNAdapter(*build, **{"epochs": 1, "hidden_size": 8} | settings)


def fitted(adapter, X, y=None):
    return adapter.fit_fold(cvk.TrainingFold(X, SHARES[: len(X)] if y is None else y))


class Unmasked(nn.Module):
    def __init__(self, vocabulary_size, n_outputs, hidden_size):
        super().__init__()
        self.embedding = nn.Embedding(vocabulary_size, 4)
        self.cell = nn.GRU(4, hidden_size, batch_first=True)
        self.output = nn.Linear(hidden_size, n_outputs)

    def forward(self, tokens):
        return self.output(self.cell(self.embedding(tokens))[1][0])


class Masked(Unmasked):
    def forward(self, tokens, lengths):
        states = self.cell(self.embedding(tokens))[0]
        return self.output(states[torch.arange(len(tokens)), lengths - 1])


def test_keeps_the_contract():
    cvk.testing.check_adapter(quick(epochs=3), task="multiclass")
    cvk.testing.check_adapter(quick(num_layers=2, dropout=0.3), WORDS, SHARES)
    cvk.testing.check_adapter(quick(Unmasked), WORDS, STARTS)


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
def test_defaults_learn_classes_from_the_order_of_tokens(cell):
    result = cvk.evaluate(RNNAdapter(cell=cell), WORDS, STARTS, cv=SPLIT, scoring="accuracy")
    assert result.pooled["accuracy"] > 0.9


def test_defaults_learn_an_interaction_of_motifs_in_long_strings():
    rng = np.random.default_rng(0)
    flags = rng.random((500, 2)) < 0.5
    X = [
        "".join("".join(rng.choice(list("abcd"), 20)) + motif * flag for motif, flag in pairs)
        for pairs in (zip(("xyzzy", "quux"), row, strict=True) for row in flags.tolist())
    ]
    y, split = flags[:, 0] ^ flags[:, 1], [(np.arange(400), np.arange(400, 500))]
    assert cvk.evaluate(RNNAdapter(), X, y, cv=split, scoring="accuracy").pooled["accuracy"] > 0.9


def test_defaults_learn_the_last_token_of_rows_that_are_cut_into_segments():
    X, y = (
        ["".join([*WORDS[row - 4 : row], word]) for row, word in enumerate(WORDS)],
        [word[-1] for word in WORDS],
    )
    assert cvk.evaluate(RNNAdapter(), X, y, cv=SPLIT, scoring="accuracy").pooled["accuracy"] > 0.8


def test_integers_are_read_as_amounts_or_as_tokens_only_when_told():
    signal = (np.random.default_rng(0).normal(size=(240, 6)) * 200).astype(np.int16)
    for X in (signal, np.abs(signal), signal.tolist(), pd.DataFrame(signal), torch.tensor(signal)):
        with pytest.raises(ValueError, match='integers="tokens" or integers="amounts"'):
            cvk.evaluate(quick(), X, SHARES)
    told, floats = (
        cvk.evaluate(adapter, X, SHARES, cv=SPLIT).oof
        for adapter, X in ((quick(integers="amounts"), signal), (quick(), signal.astype(float)))
    )
    np.testing.assert_array_equal(told, floats)
    assert set(fitted(quick(integers="tokens"), signal).reader.vocabulary) == set(signal.flat)


def test_defaults_learn_amounts_from_unscaled_ragged_series():
    y = np.array([300 * series[-1, 0] for series in SERIES])
    assert cvk.evaluate(RNNAdapter(), SERIES, y, cv=SPLIT, scoring="r2").pooled["r2"] > 0.9


@pytest.mark.parametrize("cell", ["rnn", "gru", "lstm"])
@pytest.mark.parametrize("bidirectional", [True, False])
def test_the_network_equals_torchs_own_stack_on_each_row_alone(cell, bidirectional):
    adapter = quick(cell=cell, num_layers=2, bidirectional=bidirectional)
    network = fitted(adapter, SERIES[:20])
    module, ways = network.model, 1 + bidirectional
    stack = getattr(nn, cell.upper())(2, 8, 2, bidirectional=bidirectional)
    stack.load_state_dict(
        {
            f"{name[:-1]}{place // ways}{'_reverse' * (place % ways)}": weight
            for place, layer in enumerate(module.cells)
            for name, weight in layer.state_dict().items()
        }
    )
    for series, found in zip(SERIES[:8], adapter.predict_fitted(network, SERIES[:8]), strict=True):
        steps = torch.tensor((series - network.reader.mean) / network.reader.spread).float()
        states, last = stack(steps)
        last = (last[0] if cell == "lstm" else last).flatten()
        pooled = torch.cat([last, states.mean(0), steps.mean(0)])
        assert found == pytest.approx(module.output(module.hidden(pooled)).item(), abs=1e-6)


@given(*[st.lists(st.text("ab", max_size=20), min_size=1, max_size=12)] * 2)
def test_common_ngrams_have_numbers_of_their_own(training, new):
    def ngrams(rows, size):
        return [
            ("^" * size + row + "^")[end + 1 : end + 1 + size]
            for row in rows
            for end in range(len(row) + 1)
        ]

    reader = SequenceReader("char", None, True).learn(training * 3, 1, None, with_ngrams=True)
    rows = [*training, *new]
    (numbered, _), _ = reader.read(rows).batch(np.arange(len(rows)))
    for size, numbers in zip((1, 2, 4, 8), numbered.T.tolist(), strict=True):
        times, texts = Counter(ngrams(training * 3, size)), ngrams(rows, size)
        for text, number in zip(texts, numbers, strict=True):
            if times[text] >= 5:
                assert [other == text for other in texts] == [other == number for other in numbers]
    columns = [set(numbers) for numbers in numbered.T.tolist()]
    assert sum(map(len, columns)) == len(set.union(*columns))


@pytest.mark.parametrize(
    ("max_segments", "sizes"),
    [(3, [[2, 2, 3], [1, 1, 0], [1, 0, 0]]), (None, [[1] * 7, [1, 1] + [0] * 5, [1] + [0] * 6])],
)
def test_the_cell_steps_through_the_scaled_sums_of_even_segments(max_segments, sizes):
    adapter, rows, seen = quick(max_segments=max_segments), ["abcdab", "a", ""], []
    network = fitted(adapter, WORDS)
    module, (inputs, lengths) = network.model, network.reader.read(rows).batch(np.arange(3))
    assert inputs[1].tolist() == sizes
    module.cells[0].register_forward_pre_hook(lambda _, steps: seen.append(steps[0]))
    module(inputs, lengths)
    table = module.embedding.weight * module.embedding.chances[:, None]
    parts = inputs[0].flatten().split([4 * size for row in sizes for size in row])
    expected = torch.stack([table[part].sum(0) / max(len(part), 1) ** 0.5 for part in parts])
    torch.testing.assert_close(seen[0].transpose(0, 1).flatten(0, 1), expected)


@pytest.mark.parametrize("build", [(), (Unmasked,), (Masked,)])
def test_a_prediction_is_the_same_alone_and_beside_longer_rows(build):
    adapter = quick(*build)
    network, rows = fitted(adapter, WORDS), ["ab", "abcdabcdabcd" * 3, "", "zz", "ba"]
    alone = [adapter.predict_fitted(network, [row])[0] for row in rows]
    np.testing.assert_allclose(adapter.predict_fitted(network, rows), alone, atol=1e-6)
    assert len(set(alone)) == len(rows)


def test_training_batches_hold_like_lengths_and_every_row():
    batches = []

    class Watched(Masked):
        def forward(self, tokens, lengths):
            batches.extend([lengths.tolist()] * torch.is_grad_enabled())
            return super().forward(tokens, lengths)

    fitted(quick(Watched), WORDS)
    assert sorted(np.concatenate(batches)) == sorted(map(len, WORDS))
    assert max(map(np.ptp, batches)) <= 1
    assert batches != sorted(batches)


@pytest.mark.parametrize(
    ("settings", "text", "tokens"),
    [
        ({}, "Ab c", {"A", "b", " ", "c"}),
        ({"tokenizer": "word"}, "The cat, the hat!", {"the", "cat", ",", "hat", "!"}),
        ({"tokenizer": "smiles"}, "Clc%12[nH]Br.C", {"Cl", "c", "%12", "[nH]", "Br", ".", "C"}),
        ({"tokenizer": lambda text: text.split("|")}, "a b|c", {"a b", "c"}),
        ({"min_count": 2}, "abb", {"b"}),
        ({"max_length": 2}, "abc", {"a", "b"}),
    ],
)
def test_tokens(settings, text, tokens):
    assert set(fitted(quick(**settings), [text]).reader.vocabulary) == tokens


def test_the_vocabulary_and_the_scale_come_from_the_training_fold():
    for rows, other in ((WORDS, "xyzzy"), (SERIES, np.full((3, 2), 1e6))):
        before, after = (
            cvk.evaluate(quick(), X, SHARES, cv=SPLIT).oof for X in (rows, [*rows[:-1], other])
        )
        np.testing.assert_allclose(after[180:-1], before[180:-1], atol=1e-6)
        assert after[-1] != before[-1]


def test_every_container_gives_the_same_predictions():
    def predictions(X):
        adapter = quick(integers="tokens" if first is words else None)
        return adapter.predict_fitted(fitted(adapter, X), X)

    words, even = WORDS[:30], np.array([series[:2] for series in SERIES[:30]])
    kinds = [
        [
            words,
            np.array(words),
            pd.Series(words),
            pd.DataFrame({"text": words}),
            [list(word) for word in words],
            [[ord(letter) for letter in word] for word in words],
        ],
        [even, even.tolist(), list(even), torch.tensor(even)],
        [even[:, :, :1], even[:, :, 0], pd.DataFrame(even[:, :, 0])],
    ]
    for first, *others in kinds:
        for X in others:
            np.testing.assert_allclose(predictions(X), predictions(first), atol=1e-6)


def test_empty_numeric_sequences_work():
    adapter = quick()
    network = fitted(adapter, [[], *SERIES[:9]])
    alone, beside = (
        adapter.predict_fitted(network, [[]]),
        adapter.predict_fitted(network, [[], SERIES[0]]),
    )
    assert alone[0] == pytest.approx(beside[0], abs=1e-6)


def test_scored_targets_are_unseen_unless_asked_for():
    adapter = quick(epochs=5, patience=1)
    assert not sees_scored_targets(adapter, WORDS, SHARES)
    assert sees_scored_targets(adapter, WORDS, SHARES, early_stopping="scored_fold")


@pytest.mark.parametrize(
    ("settings", "X", "message"),
    [
        ({"cell": "GRU"}, WORDS, "cell must be one of"),
        ({"integers": "floats"}, WORDS, "integers must be one of"),
        ({"max_segments": 0}, WORDS, "max_segments must be"),
        ({"integers": "amounts"}, [*WORDS[1:], [5]], "mixes text and numeric"),
        ({"integers": "tokens"}, np.ones((240, 3)), "holds floats or has a features axis"),
        ({"integers": "tokens"}, np.ones((240, 3, 1), int), "holds floats or has a features axis"),
        ({"tokenizer": "bpe"}, WORDS, "tokenizer must be one of"),
        ({"build": Masked, "num_layers": 2}, WORDS, "'num_layers' is neither"),
        ({}, [*WORDS[1:], None], "None at row 239"),
        ({}, [*WORDS[1:], [0.5]], "mixes text and numeric"),
        ({}, [*SERIES[1:], np.ones((2, 3))], r"features per step: \[2, 3\]"),
        ({}, [*SERIES[1:], np.full((2, 2), np.nan)], "row 239 must hold"),
        ({}, pd.DataFrame({"a": WORDS, "b": WORDS}), "Join the columns"),
    ],
)
def test_bad_input_is_named_before_any_fit(settings, X, message):
    with pytest.raises((ValueError, TypeError), match=message):
        cvk.evaluate(quick(**settings), X, SHARES)


def test_new_rows_of_another_kind_are_refused():
    for rows, others in ((WORDS, SERIES), (SERIES, WORDS)):
        with pytest.raises(FitError, match="other sequences than the training rows"):
            cvk.evaluate(quick(), rows, SHARES, cv=SPLIT, X_test=others)


def test_search_changes_the_network():
    grid = {"cell": ["lstm"], "hidden_size": [3], "learning_rate": [1e-9, 0.02]}
    found = cvk.search(quick(), grid, WORDS, SHARES, cv=2, n_jobs=1)
    assert found.best_params["learning_rate"] == 0.02
    assert repr(found.best.models[0].cells[0]) == "LSTM(32, 3)"


@pytest.mark.parametrize(("cell", "X"), [("gru", WORDS), ("lstm", SERIES)])
def test_a_saved_network_loads_without_trust(tmp_path, cell, X):
    result = cvk.evaluate(quick(cell=cell), X, STARTS, cv=SPLIT)
    result.save(tmp_path / "run")
    for twin in (cvk.load(tmp_path / "run"), cloudpickle.loads(cloudpickle.dumps(result))):
        np.testing.assert_allclose(twin.predict_proba(X), result.predict_proba(X), atol=1e-6)


def test_the_example_beats_the_constant_both_ways():
    from examples import reaction_rnn

    for result in reaction_rnn.main(cv=2).values():
        assert result.pooled["mae"] < 0.1  # the constant's is about 0.2
        assert result.test_pred.shape == (50,)
