from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import Ridge
from sklearn.metrics import mean_squared_error
from sklearn.neighbors import KNeighborsRegressor

import cvkernel as cvk
from tests.tuning.made import FITS, NOISE, ROWS, Offset, Wanderer

X, Y = load_diabetes(return_X_y=True)
LABELS = ROWS % 2


@dataclass
class Blurred:
    """Knows each row's label, up to noise of the size `blur`."""

    blur: float = 0.0

    def fit(self, fold):
        return 1 / (1 + np.exp(1 - 2 * LABELS - self.blur * NOISE))

    def predict(self, fitted, X):
        return np.column_stack([1 - fitted[X], fitted[X]])


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "log_loss", "average_precision"])
def test_a_poor_candidate_ends_after_one_fold(metric):
    found = cvk.search(Blurred(), {"blur": [9, 0.5]}, ROWS, LABELS, scoring=metric, race=True)
    assert found.table["folds"].tolist() == [1, 5]


def race(y, shifts, **options):
    options = {"scoring": "mse", "race": True, "n_jobs": 1} | options
    return cvk.search(Offset(), {"shift": shifts}, ROWS, y, **options).table["folds"].tolist()


def test_rows_of_one_group_or_period_count_as_one():
    # The loser is 0.4 further off on average, which is clear in 100 rows but not in 10 runs.
    runs = ROWS // 10
    y, halves = np.where(runs % 2, 5.0, -5.0), cvk.FoldPlan.from_ids(runs // 10)
    assert race(y, [0, 1.5], cv=halves) == [2, 1]
    assert race(y, [0, 1.5], cv=halves, groups=runs) == [2, 2]
    y = np.where(ROWS // 5 % 2, 5.0, -5.0)
    periods = [(ROWS[:100], ROWS[100:150]), (ROWS[:150], ROWS[150:])]
    assert race(y, [0, 1.5], cv=periods) == [2, 2]
    assert race(y, [0, 1.5], cv=[periods[1], (ROWS[50:], ROWS[:50])]) == [2, 1]


def test_one_group_per_fold_is_judged_by_the_folds():
    folds = race(NOISE, [0, 5], cv=cvk.LeaveOneGroupOut(), groups=ROWS % 6)
    assert folds == [6, 2]


def test_a_scorer_that_takes_the_model_is_judged_by_the_folds():
    def scorer(model, X, y):
        return -mean_squared_error(y, model.predict(X))

    found = cvk.search(Ridge(), {"alpha": [0.1, 99]}, X, Y, scoring=scorer, race=True, n_jobs=1)
    assert found.table["folds"].tolist() == [5, 2]


def test_leave_one_out_is_raced_on_the_pooled_score():
    loser, winner = race(NOISE, [5, 0], cv=cvk.LeaveOneOut(), scoring="r2")
    assert loser <= 20 < winner == 200


def test_time_folds_are_raced_from_the_latest():
    plan = cvk.make_time_folds(ROWS, 4)
    found = cvk.search(Offset(), {"shift": [5, 0]}, ROWS, NOISE, cv=plan, race=True)
    assert [len(fold.y) for shift, fold in FITS if shift == 5] == [160]
    assert found.best.scores.equals(cvk.evaluate(Offset(), ROWS, NOISE, cv=plan).scores)


def test_a_dropped_candidate_returns_if_the_leader_fails():
    class Late(Offset):
        def fit(self, fold):
            if self.shift == 0 and len(FITS) > 1:
                raise ArithmeticError
            return super().fit(fold)

    with pytest.warns(UserWarning, match="1 candidates failed"):
        found = cvk.search(Late(), {"shift": [0, 5]}, ROWS, NOISE, race=True, n_jobs=1)
    assert found.table["status"].tolist() == ["failed", "complete"]


def on_noise(seed, candidates, **options):
    options = {"scoring": "roc_auc", "seed": seed, "n_jobs": 1} | options
    return cvk.search(Wanderer(seed), candidates, ROWS, LABELS, **options)


def test_on_noise_a_blend_scores_chance_where_a_blend_of_the_best_does_not():
    grid, scores, naive = {"a": range(0, 90, 3)}, [], []
    for seed in range(25):
        found = on_noise(seed, grid)
        scores.append(found.blend("mean").scores["roc_auc"].mean())
        best = found.table.nsmallest(5, "rank")["param_a"]
        results = {a: cvk.evaluate(Wanderer(seed, a), ROWS, LABELS, seed=seed) for a in best}
        naive.append(cvk.blend(results, "roc_auc", method="mean").scores["roc_auc"].mean())
    assert np.mean(scores) == pytest.approx(0.5, abs=0.025)
    assert np.mean(naive) > 0.58


def test_a_folds_targets_have_no_part_in_its_blend():
    plan = cvk.make_folds(200, 4)
    changed = np.where(plan.fold_ids == 0, 1 - LABELS, LABELS)
    blends = [
        cvk.search(Wanderer(0), {"a": range(0, 36, 3)}, ROWS, y, cv=plan, scoring="brier").blend(
            "fitted"
        )
        for y in (LABELS, changed)
    ]
    same = (blends[0].oof_proba == blends[1].oof_proba).all(axis=1)
    np.testing.assert_array_equal(same, plan.fold_ids == 0)


def test_sampling_gives_no_score_that_it_has_flattered():
    found = on_noise(0, {"a": stats.uniform(0, 9)}, n_trials=16, X_test=ROWS[:3])
    blend = found.blend()
    assert np.isnan([found.corrected_score, *blend.scores["roc_auc"], *blend.pooled]).all()
    assert "TunedModel" in found.summary()
    assert "TunedModel" in blend.summary()
    assert "a class is missing" not in blend.summary()
    members = [int(name.split()[1]) for name in blend.weights.index]
    chances = [Wanderer(0, found.table["param_a"][m]).fit(None)[:3] for m in members]
    np.testing.assert_allclose(blend.test_proba[:, 1], blend.weights @ np.array(chances))
    np.testing.assert_allclose(blend.predict_proba(ROWS[:3]), blend.test_proba)


def test_a_blend_needs_no_further_fit_and_no_second_member():
    found = cvk.search(Offset(), {"shift": [-1, 1]}, ROWS, NOISE, scoring="mse")
    assert found.blend("fitted").weights.tolist() == pytest.approx([0.5, 0.5], abs=0.01)
    assert len(FITS) == 10
    found = cvk.search(Offset(), {"shift": [0, 9]}, ROWS, NOISE, race=True)
    np.testing.assert_array_equal(found.blend().oof, found.best.oof)


def test_the_summary_shows_no_dropped_candidate_ahead_of_the_winner():
    y = NOISE * np.where(ROWS % 5, 1, 0.1)
    plan = cvk.FoldPlan.from_ids(ROWS % 5)
    found = cvk.search(Offset(), {"shift": [0, 0.5]}, ROWS, y, cv=plan, scoring="mse", race=True)
    assert found.table["mean_mse"][1] < found.best_score
    rank, score, *rest = found.summary().table[2]
    assert (rank, rest) == ("2", ["1", "dropped", "shift=0.5"])
    assert float(score.removeprefix("about ")) > found.best_score


def test_each_fold_of_a_blend_keeps_the_members_that_predicted_it():
    X = np.random.default_rng(1).normal(size=(200, 3))
    found = cvk.search(KNeighborsRegressor(), {"n_neighbors": [20, 21, 22, 23]}, X, NOISE)
    blend = found.blend()
    for predictor, (_, valid) in zip(blend.record.predictors_by_fold, blend.plan, strict=True):
        again = predictor.predict(X[valid], blend.record.scored_rows.target)
        np.testing.assert_allclose(again.values, blend.oof[valid])
