import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from scipy import sparse
from sklearn import datasets

import cvkernel as cvk
from cvkernel.stats.audit.features import identical_rows, readable
from tests.optional import pl, torch
from tests.real_data import real_file


def noise(n_rows=400, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=list("abc")), rng.normal(size=n_rows)


def found(*args, **options):
    return [(finding.kind, finding.column) for finding in cvk.audit(*args, **options)]


@pytest.mark.parametrize("name", ["iris", "digits", "diabetes", "wine", "breast_cancer"])
def test_clean_data_is_quiet(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True)
    for plan in 5, cvk.make_folds(len(y), 10, seed=3), cvk.make_folds(len(y), repeats=2):
        findings = cvk.audit(X, y, plan)
        assert [f.rows.tolist() for f in findings] in ([], [[101, 142]] * (name == "iris"))


@given(st.integers(0, 10**6), st.integers(10, 600), st.sampled_from([2, 5, 0]))
def test_noise_is_quiet(seed, n_rows, n_classes):
    X, y = noise(n_rows, seed)
    rng = np.random.default_rng(seed + 1)
    X["user_id"], X["town"] = (
        rng.integers(0, n_rows // 2, n_rows),
        rng.integers(0, 30, n_rows).astype(str),
    )
    y = rng.permutation(n_rows) % n_classes if n_classes else np.exp(y)
    assert not found(X, y, 2)


def test_the_subject_column_is_named_in_the_parkinsons_file():
    table = pd.read_csv(real_file("parkinsons_updrs.data"), sep="\t")
    X, y = table.drop(columns=["total_UPDRS", "motor_UPDRS"]), table["total_UPDRS"]
    plan = cvk.make_folds(len(y))
    (finding,) = cvk.audit(X, y, plan)
    assert (
        finding.column == "subject#" and "'subject#'" in str(finding) and "groups=" in finding.fix
    )
    assert found(X.to_numpy(), y, plan) == [("entity", 0)]
    assert not found(X, y, cvk.make_folds(len(y), groups=X["subject#"]))


def test_time_and_a_part_of_the_target_are_found_in_the_bike_file():
    X = pd.read_csv(real_file("hour.csv"))
    y = X.pop("cnt")
    assert found(X, y, 5) == [("giveaway", "registered"), ("time", "dteday")]
    features = X.drop(columns=["instant", "dteday", "casual", "registered"])
    assert ("time", None) in found(features, y, 5)
    assert not found(X.iloc[:, :-2], y, cvk.make_time_folds(X["instant"]))


def test_the_rare_classes_are_named_in_the_ecoli_file():
    table = pd.read_csv(real_file("ecoli.csv"), header=None)
    (finding,) = cvk.audit(table.iloc[:, :7], table[7], 5)
    assert "'imL' (2 rows), 'imS' (2 rows)" in finding.message
    assert sorted(table[7][finding.rows]) == ["imL", "imL", "imS", "imS"]


CONTAINERS = {
    "array": np.asarray,
    "images": lambda X: X.to_numpy().reshape(-1, 1, 3),
    "objects": lambda X: X.to_numpy(object),
    "pandas": lambda X: X.assign(text=X.a.astype(str), gaps=np.nan, day=pd.Timestamp(0)),
    "polars": lambda X: pl.from_pandas(X.assign(text=X.a.astype(str))),
    "arrow": lambda X: pa.table({"a": X.a, "list": X.to_numpy().tolist()}),
    "sparse": lambda X: sparse.coo_matrix(X.to_numpy()),
    "tensor": lambda X: torch.tensor(X.to_numpy()),
    "texts": lambda X: [str(value) for value in X.a],
    "ragged": lambda X: [[row[0]] * (1 + (row[1] > 0)) for row in X.to_numpy().tolist()],
    "inputs": lambda X: {"left": X[["a"]], "right": X.to_numpy()[:, 1:]},
}


@pytest.mark.kernels
@pytest.mark.parametrize("convert", CONTAINERS.values(), ids=CONTAINERS)
def test_duplicates_count_only_across_train_and_valid(convert):
    X, y = noise()
    X.iloc[[1, 399]] = X.iloc[[0, 150]].to_numpy()
    (finding,) = cvk.audit(convert(X), y, cvk.make_folds(400, shuffle=False))
    assert (finding.kind, finding.rows.tolist()) == ("duplicates", [150, 399])
    assert "150, 399" in finding.message
    (finding,) = cvk.audit(convert(X), y, cvk.make_time_folds(np.arange(400)))
    assert finding.rows.tolist() == [399]


@pytest.mark.kernels
@given(
    arrays.arrays(
        st.sampled_from([np.float64, np.float32, np.dtype(">f8")]),
        arrays.array_shapes(min_dims=2, max_dims=2, max_side=8),
        elements=st.sampled_from([0.0, -0.0, 1.0, -1.0, np.nan]),
    )
)
def test_identical_rows_are_those_of_pandas(X):
    expected = np.flatnonzero(~pd.DataFrame(X.astype(float) + 0).duplicated())
    for data in X, np.asfortranarray(X), sparse.csr_array(X.astype(float)):
        assert identical_rows(readable(data))[1].tolist() == expected.tolist()


def test_rows_that_match_by_chance_are_no_duplicates():
    rng = np.random.default_rng(0)
    assert not found(rng.integers(0, 2, (500, 8)), rng.integers(0, 2, 500), 5)


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.parametrize("code", [int, float, "p{}".format], ids=["int", "float", "text"])
@pytest.mark.parametrize("size", [2, 12])
def test_an_entity_is_found_until_it_is_the_group(code, classes, size):
    X, y = noise(600)
    rng = np.random.default_rng(5)
    who = rng.permutation(600) // size
    X["who"], y = list(map(code, who)), y / 3 + rng.normal(size=600)[who]
    y = y > 0 if classes else y
    assert found(X, y, 5) == [("entity", "who")]
    assert not found(X, y, 5, groups=who)
    assert found(X.drop(columns="who"), y, cvk.make_folds(600), groups=who) == [("groups", None)]


def test_an_attribute_of_the_groups_is_no_entity():
    X, y = noise(600)
    rng = np.random.default_rng(5)
    who = rng.permutation(600) // 15
    X["age"], y = rng.permutation(np.arange(40) % 28)[who], y / 3 + rng.normal(size=40)[who]
    assert found(X, y, 5) == [("entity", "age")]
    assert not found(X, y, cvk.make_folds(600, groups=who))
    assert not found(X, y, cvk.GroupKFold(), groups=who)


def test_a_whole_number_with_a_smooth_effect_is_no_entity():
    X, y = noise(2000)
    X["age"] = np.random.default_rng(1).integers(18, 80, 2000)
    assert not found(X, y + 2 * np.sin(X["age"] / 8), 5)


@pytest.mark.parametrize(
    "leak",
    [
        lambda y: y + np.random.default_rng(3).normal(size=len(y)) / 10,
        lambda y: np.where(y, "closed", "open"),
        lambda y: np.where(y, np.nan, np.random.default_rng(3).random(len(y))),
        lambda y: pd.array(np.where(y, None, 4), "Int64"),
        lambda y: pd.Categorical(np.where(y, "a", None)),
    ],
    ids=["number", "text", "gaps", "nullable", "category"],
)
def test_a_column_that_gives_the_class_away(leak):
    X, y = noise()
    assert found(X.assign(leak=leak(y > 1)), y > 1, 5) == [("giveaway", "leak")]


def test_a_column_that_gives_an_amount_away_in_a_large_table():
    X, y = noise(150_000)
    assert found(X.assign(log=y), np.exp(y / 2), 5) == [("giveaway", "log")]


@pytest.mark.parametrize("form", [lambda days: days, lambda days: days.strftime("%d/%m/%Y")])
def test_shuffled_folds_on_dated_rows(form):
    X, y = noise()
    days, order = (
        pd.date_range("2020-01-01", periods=400),
        np.random.default_rng(0).permutation(400),
    )
    X["day"] = form(days)
    assert found(X, y, 5) == [("time", "day")]
    assert not found(X, y, cvk.make_time_folds(days))
    assert "are periods of" in str(*cvk.audit(X, y, cvk.make_folds(400, shuffle=False)))
    assert not found(X.iloc[order], y[order], 5)
    assert found(X.iloc[order], (y + np.arange(400) / 100)[order], 5) == [("time", "day")]


def test_shuffled_folds_on_a_drifting_target():
    X, y = noise()
    assert found(X, y.cumsum(), 5) == [("time", None)]
    assert not found(X, np.sort(y), 5)


def test_classes_that_the_plan_leaves_out():
    X, y = datasets.load_iris(return_X_y=True)
    X, y = np.delete(X, 142, axis=0), np.delete(y, 142)
    (finding,) = cvk.audit(X, y, cvk.KFold(3))
    assert finding.kind == "rare_class" and "stratify=y" in finding.fix
    assert not found(X, y, cvk.LeaveOneOut())
    matrix = pd.DataFrame({"common": np.arange(149) % 2, "seldom": np.arange(149) == 7}).astype(int)
    (finding,) = cvk.audit(X, matrix, 5)
    assert "'seldom' (1 row)" in finding.message and finding.rows.tolist() == [7]


def test_bad_input_is_named():
    X, y = noise()
    for arguments, reason in [
        ((X, y[:9], 5), "X has 400 rows but y has 9"),
        ((X, y, cvk.make_folds(9)), "the plan has 9"),
        ((X, np.where(y > 2, np.nan, y), 5), "y has .* missing"),
        ((X, pd.Series(y)[::-1], 5), "different order"),
        ((X, None, 5), "y is None"),
    ]:
        with pytest.raises(ValueError, match=reason):
            cvk.audit(*arguments)


def test_a_number_of_folds_means_those_of_evaluate():
    X, _ = noise(200)
    labels = np.zeros((200, 2), int)
    labels[:100, 0] = labels[:5, 1] = 1  # only stratified folds give each fold the rare label
    assert found(X, labels, cvk.make_folds(200))[-1][0] == "rare_class"
    assert "rare_class" not in dict(found(X, labels, 5))


def test_ranking_and_custom_tasks():
    rng = np.random.default_rng(0)
    X, grades, queries = rng.normal(size=(200, 2)), rng.integers(0, 3, 200), np.arange(200) // 10
    assert cvk.audit(X, grades, groups=queries, task="ranking") == []
    with pytest.raises(ValueError, match="one part of a custom target"):
        cvk.audit(X, grades, task="custom")
