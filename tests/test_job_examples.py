"""The examples of offsets and of ranking equal plain loops on their real data."""

import numpy as np
import pandas as pd
import pytest
from catboost import Pool
from sklearn.metrics import mean_poisson_deviance, ndcg_score

from examples import claims, ranking


def test_claims():
    results, (X, y) = claims.main(), claims.load()
    offset, expected = X.pop("log_holders"), []
    for train, valid in results["as an offset"].plan:
        model = claims.make_model().fit(X.iloc[train], y[train], init_score=offset[train])
        means = np.exp(model.predict(X.iloc[valid], raw_score=True) + offset[valid])
        expected.append(-mean_poisson_deviance(y[valid], means))
    np.testing.assert_allclose(results["as an offset"].scores.iloc[:, 0], expected)
    assert results["as an offset"].pooled.item() > results["as a feature"].pooled.item()


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_ranking():
    results, (X, y, users) = ranking.main(40), ranking.load(40)
    X = X.set_axis(range(X.shape[1]), axis=1).add_prefix("x")

    def side(name, rows):
        rows = rows[np.argsort(users.to_numpy()[rows], kind="stable")]
        queries = users.iloc[rows]
        sizes = queries.groupby(queries).size()
        return X.iloc[rows], y.iloc[rows], sizes if name == "LightGBM" else queries

    def stopped(name, train, stop):
        model, (*rows, queries), held = (
            ranking.make_models()[name],
            side(name, train),
            side(name, stop),
        )
        if name == "CatBoost":
            model.fit(*rows, group_id=queries, eval_set=Pool(*held[:2], group_id=held[2]))
            return model.best_iteration_ + 1
        if name == "XGBoost":
            model.fit(*rows, qid=queries, eval_set=[held[:2]], eval_qid=[held[2]])
            return model.best_iteration + 1
        return model.fit(
            *rows, group=queries, eval_set=[held[:2]], eval_group=[held[2]]
        ).best_iteration_

    for name, key in {"LightGBM": "group", "XGBoost": "qid", "CatBoost": "group_id"}.items():
        folds = list(results[name].plan)
        for fold, (train, valid) in enumerate(folds):
            partner = folds[fold ^ 1][1]
            rounds = stopped(name, np.setdiff1d(train, partner), partner)
            model, (*rows, queries) = ranking.make_models()[name], side(name, train)
            model.set_params(n_estimators=rounds, early_stopping_rounds=None)
            scores = model.fit(*rows, **{key: queries}).predict(X.iloc[valid])
            table = pd.DataFrame({"y": y.iloc[valid], "score": scores}).groupby(users)
            expected = np.mean([ndcg_score([part.y], [part.score], k=10) for _, part in table])
            assert results[name].scores["ndcg@10"][fold] == pytest.approx(expected)
