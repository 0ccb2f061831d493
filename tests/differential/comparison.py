"""One draw, through one of our interfaces, against the plain loop or scikit-learn's function."""

import copy
import pickle
import warnings
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
from sklearn import model_selection
from sklearn.metrics import check_scoring
from sklearn.pipeline import Pipeline

import cvkernel as cvk
from cvkernel.contract.shortcut import ShortcutWarning
from cvkernel_adapters.shortcuts.linear.moments import driver
from cvkernel_adapters.shortcuts.svm import shared_kernel
from cvkernel_adapters.shortcuts.wrappers import svm_members
from tests.differential import plain_loop
from tests.differential.inputs import draw_inputs
from tests.differential.models import Drawn, draw_model, pick
from tests.differential.plain_loop import take

DOCUMENTED_REFUSALS = (
    "include NaN or infinity",  # docs/evaluate.md, under Errors
    "outside 0..1",
    "miss a sum of 1",
    "which y does not",
)


class PlainLoopFailsError(Exception):
    """The draw is one that the model itself doesn't take, so there is nothing to compare with."""


@dataclass
class Draw:
    drawn: Drawn
    classes: bool
    X: object
    y: object
    weights: object
    plan: object
    interface: str
    n_jobs: int
    shortcut: str | None = None

    def __str__(self):
        kinds = [type(part).__name__ for part in (self.X, self.y, self.weights, self.plan)]
        labels = np.asarray(self.y).ravel()[:3].tolist()
        return f"{self.interface}, n_jobs={self.n_jobs}: {self.drawn} on {kinds}, y like {labels}"

    @property
    def metric(self):
        return "accuracy" if self.classes else "neg_mean_absolute_error"


def make_draw(seed):
    rng = np.random.default_rng(seed)
    classes = bool(rng.integers(2))
    drawn = draw_model(rng, classes)
    X, y, weights, plan = draw_inputs(rng, drawn, classes)
    names = ["evaluate", "evaluate", "cross_validate", "cross_val_predict"]
    names += ["search", "search", "search", "GridSearchCV", "GridSearchCV"] * bool(drawn.grid)
    interface = "evaluate" if drawn.stops else pick(rng, *names)
    weights = None if drawn.stops else weights
    return Draw(drawn, classes, X, y, weights, plan, interface, pick(rng, 1, 1, 1, 2))


def expected(call):
    try:
        return call()
    except Exception as error:
        raise PlainLoopFailsError from error


def gap(ours, theirs):
    """Return the largest difference as a share of the largest value. For labels it is 0 or 1."""
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    assert ours.shape == theirs.shape
    if theirs.dtype.kind != "f":
        return float(not np.array_equal(ours.astype(theirs.dtype), theirs))
    known = np.isfinite(theirs)
    np.testing.assert_array_equal(ours[~known], theirs[~known])
    return np.abs(ours[known] - theirs[known]).max(initial=0) / np.abs(theirs[known]).max(
        initial=1e-300
    )


class Reference:
    """The plain loop's models for one candidate, and how close ours must come to them."""

    def __init__(self, draw, params):
        self.draw, self.folds = draw, list(draw.plan)
        self.model = expected(lambda: copy.deepcopy(draw.drawn.model).set_params(**params))
        self.fitted = expected(lambda: [self.fit(train, valid) for train, valid in self.folds])
        self.said = expected(lambda: list(map(self.predict, self.fitted, range(len(self.folds)))))
        self.scores = expected(lambda: list(map(self.score, range(len(self.folds)))))

    def fit(self, train, valid):
        draw = self.draw
        stop = valid if draw.drawn.stops else None
        return plain_loop.fit_one(self.model, draw.X, draw.y, draw.weights, train, stop)

    def predict(self, fitted, fold):
        found = plain_loop.outputs(fitted, take(self.draw.X, self.folds[fold][1]))
        is_one_vs_all = getattr(fitted, "objective", None) == "multiclassova" or (
            getattr(fitted, "_init_params", {}).get("loss_function") == "MultiClassOneVsAll"
        )
        if "proba" in found and is_one_vs_all:
            found["proba"] /= found["proba"].sum(axis=1, keepdims=True)  # see docs/boosters.md
        return found

    def score(self, fold):
        draw, valid = self.draw, self.folds[fold][1]
        values, weights = self.said[fold]["values"], take(draw.weights, valid)
        if np.array_equal(values, self.said[fold].get("decision")):
            raise PlainLoopFailsError("Its predict gives margins, and no labels to score.")
        found = plain_loop.score(take(draw.y, valid), values, weights, draw.classes)
        return found if draw.classes else -found

    def slack(self):
        """How far the plain loop moves when its rows come in another order, which is as good."""
        # A model that is fitted in float64 still rounds float32 rows as it predicts them.
        is_narrow = str(getattr(self.draw.X, "dtype", "")) == "float32"
        moves, rng = [1.2e-8 if is_narrow else 1e-9], np.random.default_rng(0)
        for fold, (train, valid) in [*enumerate(self.folds)] * 3:
            said = self.predict(self.fit(rng.permutation(train), valid), fold)
            moves += [gap(said[output], self.said[fold][output]) for output in said]
        return 10 * max(moves)

    def require(self, ours, theirs, what, floor=1e-8):
        """Only a shortcut may differ by more than rounding."""
        if (found := gap(ours, theirs)) > floor:
            assert self.draw.shortcut, f"{what} differ by {found:.2g}"
            assert found <= self.slack(), f"{what} differ by {found:.2g} with {self.draw.shortcut}"


def check_result(reference, result):
    stored, start, draw = result.stored.arrays, 0, reference.draw
    for fold, (said, model) in enumerate(zip(reference.said, result.models, strict=True)):
        valid = reference.folds[fold][1]
        rows, start = slice(start, start + len(valid)), start + len(valid)
        place = np.searchsorted(result.plan[fold][1], valid, sorter=result.plan[fold][1].argsort())
        order = result.plan[fold][1].argsort()[place]
        is_single = result.task in ("binary", "multiclass")
        for output, array in stored.items():
            ours, theirs = array[rows][order], said.get(output)
            if output == "values" and is_single:
                ours = result.classes[ours]
            elif theirs is None:  # a booster's raw margins, which its predict_proba gives
                theirs = said["proba"]
                theirs = theirs[:, 1] if ours.ndim < theirs.ndim else theirs
            elif ours.ndim < theirs.ndim:
                theirs = theirs[:, 1] - theirs[:, 0]
            elif is_single and ours.shape != theirs.shape:  # to some models, -1 is no class
                ours = ours[:, np.isin(result.classes, reference.fitted[fold].classes_)]
            reference.require(ours, theirs, f"the stored {output}")
        for output, ours in reference.predict(model, fold).items():
            if output in said:
                reference.require(ours, said[output], f"the fold model's {output}")
    reference.require(result.scores[draw.metric], reference.scores, "the scores", 1e-6)
    own = list(map(plain_loop.importances, reference.fitted))
    if own[0] is not None and not isinstance(reference.model, Pipeline):
        ours = result.feature_importances("model")["mean"].sort_values()
        reference.require(ours, np.sort(np.mean(np.array(own, float), axis=0)), "importances", 1e-6)


def options(draw):
    found = {"cv": draw.plan, "scoring": draw.metric, "sample_weight": draw.weights}
    return (
        found
        | {"n_jobs": draw.n_jobs}
        | ({"early_stopping": "scored_fold"} if draw.drawn.stops else {})
    )


def check_evaluate(draw):
    reference = Reference(draw, {})
    result = cvk.evaluate(draw.drawn.model, draw.X, draw.y, **options(draw))
    draw.shortcut = result.shortcut
    check_result(reference, result)


def check_search(draw):
    candidates = list(model_selection.ParameterGrid(draw.drawn.grid))
    references = [Reference(draw, params) for params in candidates]
    found = cvk.search(draw.drawn.model, candidates, draw.X, draw.y, **options(draw))
    draw.shortcut = next(iter(found.table["shortcut"].dropna()), None)
    for error in found.table["error"].dropna():
        raise cvk.FitError(error)
    masses = None
    if draw.weights is not None and "all rows are scored at once" in found.best.summary():
        masses = [np.sum(take(draw.weights, valid)) for _, valid in draw.plan]
    for reference, mean in zip(references, found.table[f"mean_{draw.metric}"], strict=True):
        wanted = np.average(reference.scores, weights=masses)
        reference.require([mean], [wanted], "the mean scores", 1e-6)
    check_result(references[candidates.index(found.best_params)], found.best)


def both(draw, call):
    """Call scikit-learn's function on copies of the inputs, and then ours."""
    params = plain_loop.weight_params(draw.drawn.model, draw.weights)
    inputs = draw.drawn.model, draw.X, draw.y, list(draw.plan), params
    model, *others = copy.deepcopy(inputs)
    if "s0__copy" in model.get_params():  # or scikit-learn scores rows that are already scaled
        model.set_params(s0__copy=True)
    theirs = expected(lambda: call(model_selection, model, *others, None))
    draw.shortcut = "scikit-learn's names, which don't say what ran"
    return call(cvk, *inputs, draw.n_jobs), theirs


def require_same(draw, params, ours, theirs, what):
    if gap(ours, theirs) > 1e-8:
        is_narrow = np.asarray(draw.y).dtype == np.float32 or "XGB" in repr(draw.drawn.model)
        Reference(draw, params).require(ours, theirs, what, 1e-5 if is_narrow else 1e-6)


def check_cross_validate(draw):
    scoring = pick(
        np.random.default_rng(len(str(draw))),
        None,
        draw.metric,
        ["roc_auc_ovr", "f1_macro"] if draw.classes else ["r2"],
    )

    def call(library, model, X, y, cv, params, n_jobs):
        more = {"return_estimator": True, "return_train_score": True, "error_score": "raise"}
        return library.cross_validate(
            model, X, y, cv=cv, params=params, n_jobs=n_jobs, scoring=scoring, **more
        )

    ours, theirs = both(draw, call)
    assert ours.keys() == theirs.keys()
    classes = [list(getattr(fitted, "classes_", ())) for fitted in theirs["estimator"]]
    if "test_roc_auc_ovr" in theirs and any(
        np.ndim(draw.y) == 1 and c != sorted(c) for c in classes
    ):
        raise PlainLoopFailsError("scikit-learn's AUC takes the classes to be sorted.")
    # scikit-learn scores training rows that the fit may have overwritten, so score them afresh.
    for fold, (fitted, (train, _)) in enumerate(zip(theirs["estimator"], draw.plan, strict=True)):
        found = check_scoring(fitted, scoring)(fitted, take(draw.X, train), take(draw.y, train))
        for name, score in (found if isinstance(found, dict) else {"score": found}).items():
            theirs[f"train_{name}"][fold] = score
    for name in (name for name in theirs if name.startswith(("test_", "train_"))):
        require_same(draw, {}, [*ours[name], 1], [*theirs[name], 1], name)  # R² may be near 0
    said = [found["estimator"][0].predict(copy.deepcopy(draw.X)) for found in (ours, theirs)]
    require_same(draw, {}, *said, "the first estimator's predictions")


def check_cross_val_predict(draw):
    draw.plan = cvk.make_folds(np.shape(draw.y)[0], 3)
    has_proba = draw.classes and np.ndim(draw.y) == 1 and hasattr(draw.drawn.model, "predict_proba")
    method = "predict_proba" if has_proba and draw.n_jobs == 1 else "predict"

    def call(library, model, X, y, cv, params, n_jobs):
        return library.cross_val_predict(
            model, X, y, cv=cv, params=params, n_jobs=n_jobs, method=method
        )

    if method == "predict_proba":  # scikit-learn fits on label codes here, and a plain loop doesn't
        Reference(draw, {})
    require_same(draw, {}, *both(draw, call), method)


def check_grid_search(draw):
    def call(library, model, X, y, cv, params, n_jobs):
        more = {"cv": cv, "n_jobs": n_jobs, "scoring": draw.metric, "error_score": "raise"}
        return library.GridSearchCV(model, draw.drawn.grid, **more).fit(X, y, **params)

    ours, theirs = both(draw, call)
    means = [found.cv_results_["mean_test_score"] for found in (ours, theirs)]
    for params, *pair in zip(theirs.cv_results_["params"], *means, strict=True):
        require_same(draw, params, *pair, "the mean scores")
    if ours.best_params_ == theirs.best_params_:
        said = [found.predict(copy.deepcopy(draw.X)) for found in (ours, theirs)]
        require_same(draw, ours.best_params_, *said, "the refit's predictions")


CHECKS = {
    "evaluate": check_evaluate,
    "search": check_search,
    "cross_validate": check_cross_validate,
    "cross_val_predict": check_cross_val_predict,
    "GridSearchCV": check_grid_search,
}


def contents(draw):
    parts = draw.X, draw.y, draw.weights, draw.drawn.model.get_params()
    dense = [part.toarray() if hasattr(part, "toarray") else part for part in parts[:3]]
    return pickle.dumps([np.asarray(part, object).astype(str) for part in dense]), repr(parts[3])


def compare(draw):
    """Raise at a difference. Returns "equal", "refused", or "no reference"."""
    before = contents(draw)
    with (
        warnings.catch_warnings(action="ignore"),
        # These decline jobs as small as the draws.
        patch.object(shared_kernel, "_LEAST_WORK", 0),
        patch.object(svm_members, "_LEAST_ROWS", 0),
        patch.object(driver, "_LEAST_FOR_ONE_FIT", 0),
    ):
        warnings.simplefilter("error", ShortcutWarning)
        try:
            CHECKS[draw.interface](draw)
        except PlainLoopFailsError:
            return "no reference"
        except cvk.FitError as error:
            if not any(cause in str(error) for cause in DOCUMENTED_REFUSALS):
                raise
            return "refused"
    assert contents(draw) == before, "the inputs were changed"
    return "equal"
