"""An estimator's own methods decide, on the user's own `y`, and no fit remembers another."""

import inspect

import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from mlxtend.feature_selection import SequentialFeatureSelector
from sklearn import ensemble, model_selection, multiclass
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import RFE, RFECV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDRegressor
from sklearn.metrics import log_loss
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import SelfTrainingClassifier
from sklearn.tree import DecisionTreeClassifier

import cvkernel as cvk
from cvkernel_adapters.scikit.cloning import unfitted
from tests.adapters.plain import AMOUNTS, CODES, FOLDS, LABELS, TABLE, WEIGHTS, X, loop, run


def summary_of(result):
    return " ".join(str(result.summary()).split())


@given(
    st.sampled_from(
        [
            ensemble.GradientBoostingClassifier(n_estimators=2),
            ensemble.RandomForestClassifier(2, random_state=0),
            DecisionTreeClassifier(random_state=0),
            KNeighborsClassifier(4),
            KNeighborsClassifier(4, weights="distance"),
            LogisticRegression(),
            BernoulliNB(),
        ]
    ),
    st.integers(2, 3),
    st.integers(1, 3),
)
def test_ties_go_as_the_models_own_predict_says(model, n_classes, n_values):
    rows = np.arange(36)
    inputs, y = (rows // n_classes % n_values)[:, None].astype(float), rows % n_classes
    result = run(model, inputs, y, cv=[(rows[:18], rows[18:])], share_work=False)
    assert result.oof[18:].tolist() == result.models[0].predict(inputs[18:]).tolist()


def test_a_step_that_works_in_place_is_applied_once():
    def make():
        steps = make_pipeline(StandardScaler(copy=False), LogisticRegression())
        return model_selection.GridSearchCV(steps, {}, cv=2)

    assert run(make(), X + 5, LABELS).oof.tolist() == loop(make, X + 5, LABELS).tolist()


class Margins:
    """Labels that are not those of the larger decision value."""

    task, outputs = "classification", ("values", "decision")

    def fit(self, fold):
        return fold.classes

    def predict(self, classes, X):
        raise AssertionError("respond has the answers")

    def respond(self, classes, X, outputs):
        return {"decision": X[:, 0], "values": classes[(X[:, 0] > 1).astype(int)]}


def test_a_fitted_pipeline_answers_as_its_adapter_does():
    model = run(make_pipeline("passthrough", Margins()), X, LABELS).models[0]
    assert model.predict(X).tolist() == np.where(X[:, 0] > 1, "yes", "no").tolist()
    assert model.decision_function(X).tolist() == X[:, 0].tolist()
    assert not hasattr(model, "predict_proba")


class TownMeans(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        self.means_ = y.groupby(X["town"]).mean()
        return self

    def transform(self, X):
        return X["town"].map(self.means_).to_frame()


@pytest.mark.parametrize(
    "make",
    [
        lambda: make_pipeline(TownMeans(), Ridge()),
        lambda: make_pipeline("passthrough", make_pipeline(TownMeans(), Ridge())),
        lambda: make_pipeline(make_column_transformer((TownMeans(), ["town"])), Ridge()),
    ],
)
def test_steps_get_y_with_its_index(make):
    table = TABLE.set_axis(np.arange(150)[::-1] * 3)
    y = pd.Series(AMOUNTS, table.index)
    np.testing.assert_allclose(run(make(), table, y).oof, loop(make, table, y))


class KeepsY(RegressorMixin, BaseEstimator):
    def fit(self, X, y):
        self.y_ = y
        return self

    def predict(self, X):
        return np.zeros((len(X), *np.shape(self.y_)[1:]))


@pytest.mark.parametrize("output", ["default", "pandas"])
@pytest.mark.parametrize(
    "y", [pd.Series(AMOUNTS), pd.DataFrame(AMOUNTS), AMOUNTS.astype("f4"), X, list(CODES)], ids=type
)
def test_a_target_transformer_hands_on_what_it_would_itself(y, output):
    model = TransformedTargetRegressor(KeepsY(), transformer=StandardScaler())
    model.transformer.set_output(transform=output)
    train, valid = FOLDS[0]
    expected = clone(model).fit(X[train], sklearn.utils._safe_indexing(y, train))
    result = run(model, X, y)
    found, wanted = result.models[0].regressor_.y_, expected.regressor_.y_
    assert type(found) is type(wanted)
    np.testing.assert_array_equal(found, wanted, strict=True)
    predicted = np.asarray(result.oof)[valid]
    np.testing.assert_allclose(predicted.ravel(), np.ravel(expected.predict(X[valid])))


def test_a_fit_parameter_that_a_fit_changes_is_not_shared():
    start = np.zeros(3)
    model = SGDRegressor(max_iter=2, tol=None, random_state=0)
    result = run(model, X, AMOUNTS, fit_params={"coef_init": start})
    assert result.oof.tolist() == run(model, X, AMOUNTS).oof.tolist() and not start.any()


class Remembers(KeepsY):
    def __init__(self, seen):
        self.seen = seen

    def fit(self, X, y):
        self.seen.append(len(y))
        return super().fit(X, y)


class Doubles(KeepsY):
    def __init__(self, alpha=1):
        self.alpha = 2 * alpha


def test_each_fit_has_its_own_parameters():
    seen = []
    models = run(make_pipeline(StandardScaler(), Remembers(seen)), X, AMOUNTS).models
    assert [model[-1].seen for model in models] == [[75], [75]] and not seen
    with pytest.raises(TypeError, match="its constructor changes alpha"):
        run(Doubles(), X, AMOUNTS)


class Shifted(cvk.adapters.SklearnAdapter):
    def __init__(self, model, shift):
        super().__init__(model)
        self.shift = shift

    def predict_fitted(self, fitted, X):
        return super().predict_fitted(fitted, X) + self.shift


def test_a_subclass_of_the_adapter_keeps_its_own_attributes():
    found = run(Shifted(Ridge(), 3), X, AMOUNTS).oof
    np.testing.assert_allclose(found, loop(Ridge, X, AMOUNTS) + 3)


class Running:
    """Has no get_params, and goes on from its last fit."""

    def __init__(self):
        self.total_ = 0

    def fit(self, X, y):
        self.total_ += y.sum()

    def predict(self, X):
        return np.full(len(X), self.total_)


def test_a_fitted_object_that_cannot_be_reset_is_refused():
    model = Running()
    assert run(model, X, AMOUNTS).oof[FOLDS[1][1][0]] == AMOUNTS[FOLDS[1][0]].sum()
    model.fit(X, AMOUNTS)
    for given_as in (model, make_pipeline(StandardScaler(), model)):
        with pytest.raises(ValueError, match="Running has been fitted"):
            run(given_as, X, AMOUNTS)


def test_a_warm_start_begins_again_and_a_frozen_step_is_noted():
    model = SGDRegressor(warm_start=True, max_iter=2, tol=None, random_state=0)
    expected = run(model, X, AMOUNTS).oof
    assert run(model.fit(X, AMOUNTS), X, AMOUNTS).oof.tolist() == expected.tolist()
    frozen = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), Ridge())
    assert "A frozen estimator is not refitted" in summary_of(run(frozen, X, AMOUNTS))


def test_skorch_is_seeded_and_a_trained_module_is_refused():
    torch, skorch = pytest.importorskip("torch"), pytest.importorskip("skorch")

    def layers():
        return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.Softmax(-1))

    def net(module):
        return skorch.NeuralNetClassifier(module, max_epochs=1, verbose=0, train_split=None)

    inputs = X.astype("f4")
    first, again, other = (run(net(layers), inputs, CODES, seed=s).oof_proba for s in (0, 0, 1))
    assert first.tolist() == again.tolist() != other.tolist()
    assert run(net(layers).fit(inputs, CODES), inputs, CODES).oof_proba.tolist() == first.tolist()
    assert "is an instance" in summary_of(run(net(layers()), inputs, CODES))
    trained = net(layers()).fit(inputs, CODES)
    for model in (
        trained,
        net(trained.module),
        make_pipeline(StandardScaler(), trained),
        model_selection.GridSearchCV(Pipeline([("m", net(layers))]), {"m": [trained]}),
    ):
        with pytest.raises(ValueError, match="a network that has been trained"):
            run(model, inputs, CODES)
    holder = Running()
    holder.network = trained.module
    with pytest.raises(ValueError, match="Running has been fitted"):
        run(holder, inputs, AMOUNTS)
    trained.module.zero_grad()
    with pytest.raises(ValueError, match="a network that has been trained"):
        cvk.search(trained, {"lr": [0.1, 0.2]}, inputs, CODES)


def scaled():
    return make_pipeline(StandardScaler(), LogisticRegression())


class Weighted(Pipeline):
    """What a user would write to get weights through a wrapper."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, logisticregression__sample_weight=sample_weight)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda m: ensemble.VotingClassifier([("m", m), ("b", GaussianNB())], voting="soft"),
        lambda m: ensemble.StackingClassifier([("m", m)], final_estimator=clone(m), cv=2),
        lambda m: CalibratedClassifierCV(m, cv=2),
        lambda m: model_selection.GridSearchCV(CalibratedClassifierCV(m, cv=2), {}, cv=2),
    ],
)
def test_weights_reach_a_pipeline_inside_a_wrapper(wrap):
    result = run(wrap(scaled()), X, LABELS, sample_weight=WEIGHTS)
    expected = loop(
        lambda: wrap(Weighted(scaled().steps)), X, LABELS, "predict_proba", sample_weight=WEIGHTS
    )
    np.testing.assert_allclose(result.oof_proba, expected)
    assert "MemberProxy" not in repr(vars(result.models[0]))


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (RFE(LogisticRegression()), "sample_weight"),
        (ensemble.BaggingClassifier(GaussianNB(), 2, random_state=0), "sample_weight"),
        (make_pipeline(scaled(), verbose=True), "pipeline__logisticregression__sample_weight"),
    ],
)
@pytest.mark.filterwarnings("ignore:When fitting Bagging")
def test_weights_go_where_a_plain_loop_would_send_them(model, name):
    expected = loop(lambda: clone(model), X, CODES, "predict_proba", **{name: WEIGHTS})
    np.testing.assert_allclose(run(model, X, CODES, sample_weight=WEIGHTS).oof_proba, expected)


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (ensemble.VotingClassifier([("m", make_pipeline(KNeighborsClassifier()))]), "KNeighbors"),
        (CalibratedClassifierCV(KNeighborsClassifier()), "KNeighbors"),
        (ensemble.AdaBoostClassifier(KNeighborsClassifier()), "KNeighbors"),
        (
            model_selection.GridSearchCV(
                Pipeline([("m", GaussianNB())]), {"m": [GaussianNB(), KNeighborsClassifier()]}
            ),
            "KNeighbors",
        ),
        (multiclass.OneVsRestClassifier(GaussianNB()), "OneVsRest"),
        (model_selection.FixedThresholdClassifier(GaussianNB()), "FixedThreshold"),
        (RFECV(LogisticRegression()), "RFECV"),
    ],
)
def test_weights_that_would_be_lost_are_refused_before_any_fit(model, name):
    with pytest.raises(ValueError, match=f"^{name}.* takes no sample_weight"):
        run(model, X, CODES, sample_weight=WEIGHTS)


def test_weights_under_metadata_routing():
    with sklearn.config_context(enable_metadata_routing=True):
        with pytest.raises(ValueError, match=r"^With metadata routing on"):
            run(scaled(), X, CODES, sample_weight=WEIGHTS)
        model = multiclass.OneVsRestClassifier(GaussianNB().set_fit_request(sample_weight=True))
        found = run(model, X, CODES, sample_weight=WEIGHTS).oof_proba
    np.testing.assert_allclose(found, run(GaussianNB(), X, CODES, sample_weight=WEIGHTS).oof_proba)


@pytest.mark.parametrize("cv", [0, None, False])
def test_a_selector_that_is_set_to_use_no_folds_gets_none(cv):
    model = make_pipeline(SequentialFeatureSelector(Ridge(), cv=cv), Ridge())
    result = run(model, X, AMOUNTS, cv=2, groups=np.arange(150) % 20)
    assert result.models[0][0].cv is cv and "inner folds" not in summary_of(result)


def test_histogram_boosting_may_stop_on_its_training_loss():
    model = ensemble.HistGradientBoostingRegressor(
        max_iter=30, early_stopping=True, validation_fraction=None, n_iter_no_change=2, tol=0.02
    )
    result = run(model, X, AMOUNTS)
    np.testing.assert_allclose(result.oof, loop(lambda: clone(model), X, AMOUNTS))


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: make_pipeline(StandardScaler(), m)])
def test_unlabelled_rows_are_only_trained_on(wrap):
    ids = np.where(np.arange(150) < 60, np.arange(150) % 2, -1)
    y, model = np.where(ids < 0, -1, CODES), wrap(SelfTrainingClassifier(GaussianNB()))
    pairs = list(model_selection.PredefinedSplit(ids).split())
    expected = [
        log_loss(y[valid], clone(model).fit(X[train], y[train]).predict_proba(X[valid]))
        for train, valid in pairs
    ]
    result = run(model, X, y, cv=cvk.FoldPlan.from_ids(ids), scoring="log_loss")
    np.testing.assert_allclose(result.scores["log_loss"], expected)
    scores = cvk.cross_val_score(model, X, y, cv=pairs, scoring="neg_log_loss")
    np.testing.assert_allclose(-scores, expected)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_every_estimator_is_copied_as_clone_copies_it():
    for _, kind in sklearn.utils.all_estimators():
        parameters = inspect.signature(kind.__init__).parameters.values()
        given = {
            p.name: Ridge(2)
            for p in parameters
            if p.default is p.empty and p.kind < p.VAR_POSITIONAL
        }
        model = kind(**{name: value for name, value in given.items() if name != "self"})
        assert repr(vars(unfitted(model))) == repr(vars(clone(model)))


class OptionsInADict(BaseEstimator):
    def __init__(self, **options):
        self.options = options

    def set_params(self, **options):
        self.options.update(options)
        return self

    def fit(self, X, y):
        self.ridge_ = Ridge(**self.options).fit(X, y)
        return self

    def predict(self, X):
        return self.ridge_.predict(X)

    def transform(self, X):
        return self.predict(X)[:, None]


@pytest.mark.parametrize(
    ("model", "grid"),
    [
        (OptionsInADict(), {"alpha": [1, 1e3]}),
        (Pipeline([("own", OptionsInADict()), ("last", Ridge())]), {"own__alpha": [1, 1e3]}),
        (Pipeline([("own", Ridge())]), {"own": [OptionsInADict()], "own__alpha": [1, 1e3]}),
    ],
)
def test_a_searched_parameter_that_get_params_omits_reaches_the_fit(model, grid):
    ours, theirs = (
        library.GridSearchCV(model, grid, cv=FOLDS, scoring="r2").fit(X, AMOUNTS)
        for library in (cvk, model_selection)
    )
    scores = theirs.cv_results_["mean_test_score"]
    assert scores[0] != scores[1]
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], scores)
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X))
