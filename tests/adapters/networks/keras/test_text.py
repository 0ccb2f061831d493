"""Text for `TextVectorization`, which Keras runs on TensorFlow only."""

import cloudpickle
import numpy as np
import pandas as pd
import pytest

import cvkernel as cvk
from tests.adapters.networks.keras.test_adapter import PLAN, KerasAdapter, keras, layers

pytestmark = pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="needs TensorFlow")
MOODS = np.array(["good", "bad"])[np.arange(96) % 2]
TEXTS = [f"a {mood} café row{row}" for row, mood in enumerate(MOODS)]


def build(vectoriser=None):
    vectoriser = vectoriser or layers.TextVectorization(100, output_sequence_length=4)
    steps = layers.Embedding(100, 4), layers.GlobalAveragePooling1D(), layers.Dense(1, "sigmoid")
    model = keras.Sequential([keras.Input((1,), dtype="string"), vectoriser, *steps])
    model.compile(keras.optimizers.Adam(0.1), "binary_crossentropy")
    return model


def test_each_fold_has_the_vocabulary_of_its_training_rows(tmp_path):
    result = cvk.evaluate(KerasAdapter(build, epochs=6), pd.Series(TEXTS), MOODS, cv=PLAN)
    assert result.pooled["accuracy"] > 0.95
    for model, (train, _) in zip(result.models, PLAN, strict=True):
        words = set(model.layers[0].get_vocabulary(include_special_tokens=False))
        assert words == {word for row in train for word in TEXTS[row].split()}
    result.save(tmp_path)
    for twin in (cvk.load(tmp_path), cloudpickle.loads(cloudpickle.dumps(result))):
        np.testing.assert_allclose(twin.predict_proba(TEXTS), result.predict_proba(TEXTS), 1e-5)


def test_text_may_be_one_input_of_several():
    def both():
        text, size = keras.Input((), dtype="string", name="text"), keras.Input((1,), name="size")
        counts = layers.TextVectorization(6, output_mode="count", pad_to_max_tokens=True)(text)
        joined = layers.Concatenate()(
            [keras.ops.cast(counts, "float32"), layers.Normalization()(size)]
        )
        model = keras.Model({"text": text, "size": size}, layers.Dense(1, "sigmoid")(joined))
        model.compile(keras.optimizers.Adam(0.2), "binary_crossentropy")
        return model

    rows = {"text": TEXTS, "size": np.arange(96.0)[:, None]}
    result = cvk.evaluate(KerasAdapter(both, epochs=8), rows, MOODS, cv=[PLAN[0]])
    assert result.pooled["accuracy"] > 0.95


def test_a_shared_vocabulary_and_missing_text_are_refused():
    shared = layers.TextVectorization(100, output_sequence_length=4)
    shared.adapt(TEXTS)
    with pytest.raises(ValueError, match="build reuses the layer"):
        cvk.evaluate(KerasAdapter(lambda: build(shared)), TEXTS, MOODS)
    with pytest.raises(ValueError, match=r"missing or non-text.*row 95"):
        cvk.evaluate(KerasAdapter(build), [*TEXTS[:-1], None], MOODS)
