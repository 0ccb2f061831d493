"""`evaluate` against a plain loop, and the cases that other tools get wrong."""

import pickle
import sys
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from sklearn import metrics, model_selection
from sklearn.base import clone
from sklearn.datasets import (
    load_diabetes,
    load_iris,
    make_classification,
    make_multilabel_classification,
)
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import Lasso, LogisticRegression, RidgeClassifier
from sklearn.multiclass import OutputCodeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import all_estimators

import cvkernel as cvk
from cvkernel_adapters.scikit.methods import _PREDICTS_LIKELIEST
from tests.engine.adapters import MeanAdapter, Recorder
from tests.optional import pl, torch

X, Y = make_classification(150, 5, random_state=0)
IRIS, DIABETES = load_iris(return_X_y=True), load_diabetes(return_X_y=True)
TREE = DecisionTreeClassifier(random_state=0)


def test_it_is_the_plain_loop():
    y, weights = np.array(["no", "yes"])[Y], np.random.default_rng(0).random(150)
    model = LogisticRegression(class_weight={"yes": 3})
    result = cvk.evaluate(
        model, X, y, scoring=["f1", "roc_auc", "neg_log_loss"], sample_weight=weights, X_test=X[:9]
    )
    oof, tests, scores = np.zeros((150, 2)), [], []
    for train, valid in model_selection.StratifiedKFold(shuffle=True, random_state=0).split(X, y):
        fitted = clone(model).fit(X[train], y[train], sample_weight=weights[train])
        oof[valid] = fitted.predict_proba(X[valid])
        tests.append(fitted.predict_proba(X[:9]))
        shared = {"sample_weight": weights[valid]}
        scores.append(
            [
                metrics.f1_score(y[valid], fitted.predict(X[valid]), pos_label="yes", **shared),
                metrics.roc_auc_score(y[valid], oof[valid, 1], **shared),
                -metrics.log_loss(y[valid], oof[valid], **shared),
            ]
        )
    np.testing.assert_allclose(result.scores, scores)
    np.testing.assert_allclose(result.oof_proba, oof)
    np.testing.assert_allclose(result.test_proba, np.mean(tests, axis=0))
    np.testing.assert_array_equal(result.predict_proba(X[:9]), result.test_proba)
    assert result.oof.tolist() == np.where(oof[:, 1] > 0.5, "yes", "no").tolist()
    assert result.test_pred.tolist() == result.predict(X[:9]).tolist()
    assert result.pooled["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(y, oof[:, 1], sample_weight=weights)
    )
    assert list(result.scores) == ["f1", "roc_auc", "neg_log_loss"]
    assert [type(fitted) for fitted in result.models] == [LogisticRegression] * 5
    assert (result.times > 0).all(axis=None)
    assert vars(model) == vars(clone(model))


def test_pandas_in_gives_pandas_out():
    frame = pd.DataFrame(IRIS[0], [f"row {i}" for i in range(150)], list("abcd"))
    y = pd.Series(np.array(["z", "y", "x"])[IRIS[1]], frame.index, dtype="category")
    result = cvk.evaluate(GaussianNB(), frame, y, X_test=frame.iloc[:3, ::-1])
    assert result.oof.index.equals(frame.index)
    assert list(result.oof_proba) == list(result.classes) == ["x", "y", "z"]
    assert result.test_pred.to_dict() == {"row 0": "z", "row 1": "z", "row 2": "z"}
    assert (result.oof == y).mean() == result.pooled["accuracy"]


def test_models_with_decision_values_or_labels_only():
    plan = cvk.make_folds(150, stratify=Y)
    result = cvk.evaluate(SVC(), X, Y, cv=plan, scoring="roc_auc", X_test=X)
    assert result.oof_proba is result.test_proba is None
    np.testing.assert_allclose(
        result.oof_decision,
        model_selection.cross_val_predict(SVC(), X, Y, cv=plan, method="decision_function"),
    )
    assert (
        result.test_pred.tolist()
        == (sum(m.decision_function(X) for m in result.models) > 0).tolist()
    )
    voted = cvk.evaluate(OutputCodeClassifier(TREE, code_size=4), X, Y, X_test=X)
    assert list(voted.scores) == ["accuracy"]
    assert voted.test_pred.tolist() == (sum(m.predict(X) for m in voted.models) > 2).tolist()


def test_labels_are_what_the_model_would_say():
    model = model_selection.FixedThresholdClassifier(LogisticRegression(C=0.01), threshold=0.35)
    result = cvk.evaluate(model, X, Y, X_test=X)
    assert result.oof.tolist() == (result.oof_proba[:, 1] >= 0.35).tolist()
    assert result.test_pred.tolist() == (sum(m.predict(X) for m in result.models) > 2).tolist()


def test_a_class_that_the_training_fold_lacks():
    folds = [([0, 1, 2], [3, 4, 5])]
    result = cvk.evaluate(
        TREE, [[0], [1], [2]] * 2, [0, 1, 2, 1, 2, 3], cv=folds, scoring=["log_loss", "accuracy"]
    )
    assert result.scores.iloc[0].tolist() == [pytest.approx(36.04, abs=0.01), 0]
    assert result.oof_proba[3:].tolist() == np.eye(4)[:3].tolist()
    rare = cvk.evaluate(GaussianNB(), X[:10], [1] * 5 + [2] * 4 + [3], scoring="log_loss")
    assert np.isfinite(rare.scores["log_loss"]).sum() == 5


def test_a_class_without_a_decision_value_is_left_to_the_other_models():
    result = cvk.evaluate(RidgeClassifier(), *IRIS, cv=cvk.KFold(3), X_test=IRIS[0][[122]])
    assert result.pooled["accuracy"] == 0
    assert result.test_pred.tolist() == [2]


def test_weights_reach_the_fit_and_the_score():
    result = cvk.evaluate(
        DummyRegressor(),
        X[:4],
        [0, 10, 0, 10],
        sample_weight=[1, 0, 1, 0],
        cv=cvk.KFold(2),
        scoring="mae",
    )
    assert result.scores["mae"].tolist() == [0, 0]


def test_leave_one_out_has_a_pooled_r2_only():
    features, y = (part[:25] for part in DIABETES)
    result = cvk.evaluate(
        Lasso(), features, y, cv=cvk.LeaveOneOut(), scoring=["r2", "explained_variance"]
    )
    assert result.scores.isna().all(axis=None)
    assert result.pooled["r2"] == pytest.approx(metrics.r2_score(y, result.oof))
    assert "too small for a mean of r2" in result.summary()


def test_repeats_are_averaged():
    plan = cvk.make_folds(442, 3, repeats=2)
    result = cvk.evaluate(Lasso(), *DIABETES, cv=plan, scoring="rmse")
    each = [
        model_selection.cross_val_predict(Lasso(), *DIABETES, cv=list(plan)[i : i + 3])
        for i in (0, 3)
    ]
    np.testing.assert_allclose(result.oof_by_repeat, np.column_stack(each))
    np.testing.assert_allclose(result.oof, np.mean(each, axis=0))
    assert result.pooled["rmse"] == pytest.approx(
        np.mean([metrics.root_mean_squared_error(DIABETES[1], p) for p in each])
    )


@pytest.mark.parametrize(
    "cv",
    [cvk.make_time_folds(np.arange(150)), model_selection.TimeSeriesSplit()],
    ids=["ours", "theirs"],
)
@pytest.mark.parametrize(
    "y", [Y, np.array(["a", "b"])[Y], Y == 1], ids=["numbers", "text", "booleans"]
)
def test_unscored_rows_are_missing_and_a_refit_predicts(cv, y):
    result = cvk.evaluate(GaussianNB(), X, y, cv=cv, X_test=X[:5])
    assert result.oof_mask.tolist() == pd.notna(result.oof).tolist() == [False] * 25 + [True] * 125
    assert np.isnan(result.oof_proba[:25]).all()
    np.testing.assert_allclose(result.test_proba, GaussianNB().fit(X, y).predict_proba(X[:5]))
    last = cvk.evaluate(GaussianNB(), X, y, cv=cv, X_test=X[:5], final="last")
    np.testing.assert_array_equal(last.test_proba, last.models[-1].predict_proba(X[:5]))


def test_refit_without_keeping_the_fold_models():
    result = cvk.evaluate(Lasso(), *DIABETES, final="refit", keep_models=False, X_test=DIABETES[0])
    assert result.models == []
    np.testing.assert_allclose(
        [result.test_pred, result.predict(DIABETES[0])],
        [Lasso().fit(*DIABETES).predict(DIABETES[0])] * 2,
    )
    light = cvk.evaluate(Lasso(), *DIABETES, keep_models=False, X_test=DIABETES[0])
    np.testing.assert_array_equal(
        light.test_pred, cvk.evaluate(Lasso(), *DIABETES).predict(DIABETES[0])
    )
    with pytest.raises(ValueError, match="keep_models=False"):
        light.predict(DIABETES[0])


def test_several_labels_and_several_outputs():
    features, marks = make_multilabel_classification(90, 6, n_classes=3, random_state=0)
    marks[1:, 2] = 0  # so that one training fold never sees this label
    forest = RandomForestClassifier(5, random_state=0)
    result = cvk.evaluate(
        forest, features, pd.DataFrame(marks, columns=list("abc")), X_test=features[:2]
    )
    assert list(result.oof_proba) == ["a", "b", "c"]
    np.testing.assert_array_equal(
        result.oof, model_selection.cross_val_predict(forest, features, marks, cv=result.plan)
    )
    assert result.test_pred.shape == (2, 3)
    outputs = cvk.evaluate(DecisionTreeRegressor(), X, X[:, :2], scoring="mae")
    assert outputs.pooled["mae"] == pytest.approx(np.abs(outputs.oof - X[:, :2]).mean())


def test_the_model_decides_the_task_and_then_the_metrics():
    counts = np.arange(150) % 7
    assert cvk.evaluate(Lasso(), X, counts).task == "regression"
    assert cvk.evaluate(Recorder(), X, counts, scoring="mae").task == "regression"
    assert cvk.evaluate(Recorder(), X, counts, task="multiclass").task == "multiclass"
    with pytest.raises(ValueError, match="task="):
        cvk.evaluate(Recorder(), X, counts)


def test_every_form_of_scoring():
    scoring = {
        "own": cvk.Metric(metrics.brier_score_loss, "proba", greater_is_better=False),
        "object": metrics.make_scorer(metrics.brier_score_loss, response_method="predict_proba"),
        "function": lambda model, X, y: metrics.brier_score_loss(y, model.predict_proba(X)[:, 1]),
        "name": "brier",
    }
    result = cvk.evaluate(GaussianNB(), X, Y, scoring=scoring)
    np.testing.assert_allclose(result.scores, np.tile(result.scores[["name"]], 4))
    theirs = model_selection.cross_val_score(
        GaussianNB(), X, Y, cv=result.plan, scoring="adjusted_rand_score"
    )
    np.testing.assert_allclose(result.score("adjusted_rand_score"), theirs)
    assert pickle.loads(pickle.dumps(result)).scores.equals(result.scores)


def test_label_one_as_the_positive_class_scores_as_in_scikit_learn():
    result = cvk.evaluate(
        GaussianNB(), X, Y + 1, scoring=["precision", "average_precision"], pos_label=1
    )
    for name in result.scores:
        np.testing.assert_allclose(
            result.scores[name],
            model_selection.cross_val_score(GaussianNB(), X, Y + 1, cv=result.plan, scoring=name),
        )


def test_lookalike_labels_are_noted():
    result = cvk.evaluate(DummyClassifier(), X, ["Yes", "yes", "Yes "] * 50)
    assert len(result.classes) == 3
    assert "look like one" in result.summary()


def test_the_seed_fills_in_what_is_unset():
    def run(model, seed):
        return cvk.evaluate(model, X, Y, cv=cvk.KFold(2), seed=seed).oof_proba.tolist()

    unseeded, seeded = (
        make_pipeline(RandomForestClassifier(3)),
        RandomForestClassifier(3, random_state=1),
    )
    assert run(unseeded, 0) == run(unseeded, 0) != run(unseeded, 1)
    assert run(seeded, 0) == run(seeded, 1)
    assert len({model[-1].random_state for model in cvk.evaluate(unseeded, X, Y).models}) == 5


ROWS = np.arange(12.0)[:, None] * [1, 1]
CONTAINERS = {
    "cube": (ROWS.reshape(12, 2, 1), lambda part: part[:, 0, 0]),
    "pandas": (pd.DataFrame(ROWS, index=[5] * 12), lambda part: part[0]),
    "polars": (lambda: pl.DataFrame(ROWS), lambda part: part[:, 0]),
    "arrow": (pa.table({"a": ROWS[:, 0]}), lambda part: part["a"].to_numpy()),
    "sparse": (scipy.sparse.csc_array(ROWS), lambda part: part.toarray()[:, 0]),
    "ragged": ([[0] * n for n in range(12)], lambda part: map(len, part)),
    "tensor": (lambda: torch.tensor(ROWS), lambda part: part[:, 0]),
    "dict": ({"a": ROWS, "b": list("abcdefghijkl")}, lambda part: part["a"][:, 0]),
    "tuple": ((ROWS, pd.Series(ROWS[:, 0])), lambda part: part[1]),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_the_model_gets_the_container_that_the_user_gave(kind):
    (data, first_column), recorder = CONTAINERS[kind], Recorder()
    data = data() if callable(data) else data
    params = {"offset": np.arange(12), "verbose": [1, 2]}
    result = cvk.evaluate(
        recorder,
        data,
        np.arange(12) + 0.5,
        cv=3,
        groups=np.arange(12) // 2,
        fit_params=params,
        X_test=data,
        n_jobs=1,
    )
    for fold, (train, _) in zip(recorder.folds, result.plan, strict=True):
        assert type(fold.X) is type(data)
        assert (
            [int(value) for value in first_column(fold.X)]
            == train.tolist()
            == fold.params["offset"].tolist()
        )
        assert (fold.y.tolist(), fold.groups.tolist(), fold.params["verbose"]) == (
            (train + 0.5).tolist(),
            (train // 2).tolist(),
            [1, 2],
        )


def test_contiguous_rows_of_a_memmap_are_views(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)  # with it, they are copied
    np.save(tmp_path / "X.npy", X)
    data, seen = np.load(tmp_path / "X.npy", mmap_mode="r+"), []

    class Watcher(MeanAdapter):
        def predict(self, fitted, part):
            seen.append((np.shares_memory(part, data), part.flags.writeable))
            return super().predict(fitted, part)

    cvk.evaluate(Watcher(), data, X[:, 0], cv=cvk.KFold(3), n_jobs=1)
    assert seen == [(True, False)] * 3


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_a_model_that_writes_to_its_input_damages_nothing(wrap):
    def in_place(part):
        part -= 1
        return part

    data, options = wrap(X.copy()), {"cv": cvk.KFold(3)}
    model = make_pipeline(FunctionTransformer(in_place), StandardScaler(copy=False), LinearSVC())
    result = cvk.evaluate(model, data, Y, X_test=data, **options)
    np.testing.assert_array_equal(data, X)
    np.testing.assert_allclose(
        result.oof_decision,
        cvk.evaluate(make_pipeline(StandardScaler(), LinearSVC()), X, Y, **options).oof_decision,
        atol=1e-6,
    )


def test_a_precomputed_kernel():
    plain = cvk.evaluate(SVC(kernel="linear"), X, Y, X_test=X[:7])
    kernel = cvk.evaluate(SVC(kernel="precomputed"), X @ X.T, Y, X_test=X[:7] @ X.T)
    np.testing.assert_allclose(kernel.oof_decision, plain.oof_decision, atol=1e-6)
    assert kernel.test_pred.tolist() == plain.test_pred.tolist()


def test_from_predictions_gives_the_same_result():
    plan, y = cvk.make_time_folds(np.arange(150)), pd.Series(np.array(["b", "a"])[Y])
    result = cvk.evaluate(
        GaussianNB(), X, y, cv=plan, scoring=["f1", "roc_auc", "log_loss"], pos_label="b"
    )
    for predictions in (result.oof_proba, result.oof_proba[["b", "a"]], result.oof_proba["b"]):
        again = cvk.from_predictions(
            y, predictions, plan, scoring=list(result.scores), pos_label="b"
        )
        pd.testing.assert_frame_equal(again.scores, result.scores)
    labelled = cvk.from_predictions(y, result.oof, plan, scoring="f1", pos_label="b")
    assert labelled.pooled["f1"] == result.pooled["f1"]
    margins = cvk.from_predictions(
        y, 9 * result.oof_proba["b"] - 4.5, plan, scoring=["f1", "roc_auc"], pos_label="b"
    )
    assert margins.pooled["f1"] == result.pooled["f1"]
    with pytest.raises(ValueError, match="missing"):
        cvk.from_predictions(y, result.oof_proba, cvk.make_folds(150))
    with pytest.raises(ValueError, match="which y does not"):
        cvk.from_predictions(y, ["c"] * 150, plan)


def test_named_columns_of_predictions_are_matched_by_name():
    result, plan = cvk.evaluate(GaussianNB(), pd.DataFrame(IRIS[0]), IRIS[1]), cvk.make_folds(150)
    from_file = result.oof_proba.rename(columns=str)[["2", "0", "1"]].round(2)
    again = cvk.from_predictions(IRIS[1], from_file, plan)
    assert again.pooled.to_dict() == pytest.approx(result.pooled.to_dict(), abs=0.3)
    assert again.pooled["accuracy"] == result.pooled["accuracy"]
    marks = pd.DataFrame(X[:, :3] > 0, columns=list("xyz"))
    assert cvk.from_predictions(marks, marks[list("zyx")], plan).pooled["f1_micro"] == 1
    with pytest.raises(ValueError, match="greater class"):
        cvk.from_predictions(np.array(["no", "yes"])[Y], pd.Series(Y / 2, name="no"), plan)
    with pytest.raises(ValueError, match="sum to 1"):
        cvk.from_predictions(IRIS[1], from_file / 2, plan, scoring="log_loss")


def test_stacking_with_its_default_final_estimator():
    model, plan = StackingClassifier([("bayes", GaussianNB())], cv=2), cvk.make_folds(150, 2)
    explicit = clone(model).set_params(final_estimator=LogisticRegression())
    expected = model_selection.cross_val_predict(explicit, X, Y, cv=plan)
    assert cvk.cross_val_predict(model, X, Y, cv=plan).tolist() == expected.tolist()
    assert cvk.evaluate(make_pipeline(model), X, Y, cv=plan).oof.tolist() == expected.tolist()


def test_a_sparse_graph_of_test_distances_stays_sparse():
    points = np.random.default_rng(0).normal(size=(40, 1))
    distances, y = abs(points - points.T), points[:, 0]
    graph = scipy.sparse.csr_array(distances + 1e-9)
    graph.data[graph.data > np.quantile(distances, 0.9, axis=1).repeat(40)] = 0
    graph.eliminate_zeros()
    result = cvk.evaluate(KNeighborsRegressor(2, metric="precomputed"), distances, y)
    with warnings.catch_warnings(action="ignore"):  # that the graph is not sorted
        np.testing.assert_allclose(result.predict(graph), result.predict(distances))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        *(kind() for name, kind in all_estimators("classifier") if name in _PREDICTS_LIKELIEST),
        *(DummyClassifier(strategy=name) for name in ("stratified", "uniform", "most_frequent")),
    ],
    ids=str,
)
def test_labels_from_probabilities_are_the_models_own(model, n_classes):
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 4, (120, 3)), np.array(list("cab"))[rng.integers(0, n_classes, 120)]
    result = cvk.evaluate(model, X, y, cv=[(range(80), range(80, 120))], scoring="accuracy")
    assert result.oof[80:].tolist() == result.models[0].predict(X[80:]).tolist()
