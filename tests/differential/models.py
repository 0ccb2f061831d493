"""Draw a model, with a small grid over it. Every seed is set, for a plain loop to repeat it."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from sklearn import (
    calibration,
    compose,
    cross_decomposition,
    decomposition,
    discriminant_analysis,
    ensemble,
    impute,
    linear_model,
    model_selection,
    multiclass,
    multioutput,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.feature_selection import (
    RFE,
    RFECV,
    SelectFromModel,
    SelectKBest,
    SequentialFeatureSelector,
)
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.utils import all_estimators

SMALL = {"n_estimators": 4, "cv": 2, "Cs": 2, "max_subpopulation": 20, "max_trials": 5}
SMALL |= {"hidden_layer_sizes": (4,), "radius": 3.0, "min_samples_leaf": 3}


@dataclass
class Drawn:
    """`inputs` is "numbers", "table" or "text". `stops` is set for a booster that stops early."""

    model: object
    grid: dict = field(default_factory=dict)
    inputs: str = "numbers"
    stops: bool = False


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def some(rng, most, **choices):
    """Pick a value for each of a few of the settings."""
    names = rng.permutation(sorted(choices))[: rng.integers(most + 1)]
    return {str(name): pick(rng, *choices[name]) for name in names}


@cache
def catalogue(classes):
    return all_estimators("classifier" if classes else "regressor")


def simple(classes):
    return linear_model.LogisticRegression() if classes else linear_model.Ridge()


def shallow(classes):
    return (tree.DecisionTreeClassifier if classes else tree.DecisionTreeRegressor)(max_depth=2)


def from_catalogue(rng, classes):
    """Any of scikit-learn's estimators, with up to two of its options changed."""
    name, kind = pick(rng, *catalogue(classes))
    needs = kind._get_param_names()
    settings = {key: value for key, value in SMALL.items() if key in needs}
    if "estimators" in needs:
        settings["estimators"] = [("simple", simple(classes)), ("shallow", shallow(classes))]
    elif "estimator" in needs:
        settings["estimator"] = pick(rng, simple, shallow)(classes)
    elif "base_estimator" in needs:
        settings["base_estimator"] = simple(classes)
    if name.startswith(("Hist", "MLP")):
        settings["max_iter"] = 5
    options = {}
    for key, rules in getattr(kind, "_parameter_constraints", {}).items():
        for rule in rules if isinstance(rules, list) else ():
            words = sorted(w for w in getattr(rule, "options", ()) if isinstance(w, str))
            values = [True, False] if rule == "boolean" else words
            # These change what X or the folds mean. Early stopping takes other rows by design.
            values = [v for v in values if v not in ("precomputed", "prefit", "deprecated", "warn")]
            if values and key in needs and key not in ("early_stopping", "verbose", "cv"):
                options[key] = values
    grid = {key: options[key][:2] for key in some(rng, 1, **options)}
    return Drawn(kind(**settings | some(rng, 2, **options)), grid)


def logistic_margins(y, margins):
    shares = 1 / (1 + np.exp(-margins))
    return shares - y, shares * (1 - shares)


def lightgbm(rng, classes):
    import lightgbm

    objectives = [None, "binary", "multiclass", "multiclassova", logistic_margins]
    settings = some(
        rng,
        3,
        objective=objectives if classes else ["l1", "huber", "poisson", "quantile", "tweedie"],
        boosting_type=["dart", "gbdt"],
        colsample_bytree=[0.6],
        reg_lambda=[2.0],
        importance_type=["gain"],
        extra_trees=[True],
        linear_tree=[True],
        max_bin=[7],
        **({"class_weight": ["balanced"]} if classes else {}),
    )
    kind = lightgbm.LGBMClassifier if classes else lightgbm.LGBMRegressor
    model = kind(n_estimators=6, min_child_samples=3, n_jobs=1, verbose=-1, **settings)
    grids = {"n_estimators": [2, 5], "num_leaves": [3, 7], "min_child_samples": [2, 12]}
    grids["subsample"] = [0.6, 1.0]
    return model, grids, {"early_stopping_round": 2}


def xgboost(rng, classes):
    import xgboost

    objectives = ["binary:logitraw", "binary:hinge", "multi:softmax", "multi:softprob"]
    settings = some(
        rng,
        3,
        objective=objectives if classes else ["count:poisson", "reg:absoluteerror", "reg:gamma"],
        booster=["dart", "gbtree"],
        tree_method=["exact", "approx"],
        subsample=[0.7],
        importance_type=["weight"],
        max_bin=[7],
        missing=[0.0],
    )
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    grids = {"n_estimators": [2, 5], "max_depth": [1, 3], "learning_rate": [0.1, 0.5]}
    return kind(n_estimators=5, n_jobs=1, **settings), grids, {"early_stopping_rounds": 2}


def catboost(rng, classes):
    import catboost

    losses = ["Logloss", "MultiClass", "MultiClassOneVsAll"]
    settings = some(
        rng,
        2,
        loss_function=losses if classes else ["MAE", "Poisson", "Quantile:alpha=0.8"],
        learning_rate=[0.3],
        bootstrap_type=["Bernoulli", "No"],
        grow_policy=["Depthwise"],
        diffusion_temperature=[100],
        **({"auto_class_weights": ["Balanced"]} if classes else {}),
    )
    kind = catboost.CatBoostClassifier if classes else catboost.CatBoostRegressor
    quiet = {"thread_count": 1, "verbose": 0, "allow_writing_files": False, "border_count": 15}
    model = kind(iterations=4, depth=2, random_seed=1, **quiet, **settings)
    return model, {"iterations": [2, 4], "l2_leaf_reg": [1, 9]}, {"early_stopping_rounds": 2}


def booster(rng, classes, may_stop=True):
    model, grids, stopping = pick(rng, lightgbm, lightgbm, xgboost, xgboost, catboost)(rng, classes)
    if may_stop and rng.random() < 0.15 and "dart" not in repr(model):
        return Drawn(model.set_params(**stopping), stops=True)
    return Drawn(model, {name: grids[name] for name in some(rng, 2, **grids)})


def with_shortcut(rng, classes):
    """A model that a shortcut takes, mostly, with a grid that it can share."""
    yes_no = [True, False]
    weighing = {"class_weight": ["balanced"]}
    depths, growing = {"max_depth": [2, 30, None]}, {"min_samples_leaf": [3], "max_leaf_nodes": [6]}
    sizes = {"n_estimators": [2, 3], "max_depth": [2, None]}
    if classes:
        choices = [
            (
                linear_model.LogisticRegression,
                {"C": [0.1, 10]},
                {"fit_intercept": yes_no, "penalty": ["l2"], "warm_start": [True]} | weighing,
            ),
            (linear_model.RidgeClassifier, {"alpha": [0.1, 10]}, weighing),
            (discriminant_analysis.LinearDiscriminantAnalysis, {}, {"solver": ["lsqr", "eigen"]}),
            (naive_bayes.GaussianNB, {"var_smoothing": [1e-9, 0.1]}, {}),
            (naive_bayes.MultinomialNB, {"alpha": [0.1, 1]}, {"fit_prior": yes_no}),
            (naive_bayes.BernoulliNB, {"alpha": [0.1, 1]}, {"binarize": [1.5]}),
            (naive_bayes.ComplementNB, {"alpha": [0.1, 1]}, {"norm": yes_no}),
            (svm.SVC, {"C": [0.5, 5]}, {"kernel": ["linear", "poly"], "gamma": [0.1]} | weighing),
            (
                svm.SVC,
                {"kernel": ["linear", "rbf", "sigmoid"], "gamma": [0.02, 0.1]},
                {"probability": [True], "decision_function_shape": ["ovo"], "coef0": [-1]},
            ),
            (lambda: svm.NuSVC(nu=0.2), {"degree": [2, 3]}, {"probability": [True]}),
            (neighbors.KNeighborsClassifier, {"n_neighbors": [1, 4]}, {"weights": ["distance"]}),
            (lambda: ensemble.RandomForestClassifier(4), sizes, growing | weighing),
            (lambda: ensemble.ExtraTreesClassifier(4), sizes, growing | weighing),
            (tree.DecisionTreeClassifier, depths, growing | {"criterion": ["entropy"]} | weighing),
            (lambda: ensemble.GradientBoostingClassifier(n_estimators=4), sizes, growing),
            (lambda: ensemble.AdaBoostClassifier(n_estimators=4), {"n_estimators": [2, 3]}, {}),
        ]
    else:
        penalty, intercept = {"alpha": [0.01, 0.5]}, {"fit_intercept": yes_no}
        choices = [
            (linear_model.Ridge, penalty, intercept | {"solver": ["svd"], "tol": [0.01]}),
            *[(linear_model.LinearRegression, {}, intercept)] * 2,
            (svm.NuSVR, {"nu": [0.3, 0.6], "coef0": [0, 1]}, {"gamma": [0.1]}),
            (linear_model.Lasso, penalty, intercept | {"positive": yes_no, "max_iter": [3]}),
            (linear_model.ElasticNet, penalty, intercept | {"l1_ratio": [0.2]}),
            (linear_model.PoissonRegressor, penalty, intercept),
            (linear_model.GammaRegressor, penalty, {"max_iter": [3]}),
            (linear_model.TweedieRegressor, penalty, {"power": [1.5, 3], "link": ["log"]}),
            (cross_decomposition.PLSRegression, {"n_components": [1, 3]}, {"scale": yes_no}),
            (svm.SVR, {"C": [0.5, 5]}, {"kernel": ["linear", "poly"], "gamma": ["auto"]}),
            (neighbors.KNeighborsRegressor, {"n_neighbors": [1, 4]}, {"algorithm": ["brute"]}),
            (lambda: ensemble.RandomForestRegressor(4), sizes, growing),
            (tree.ExtraTreeRegressor, depths, growing),
            (lambda: ensemble.GradientBoostingRegressor(n_estimators=4), sizes, growing),
            (lambda: ensemble.AdaBoostRegressor(n_estimators=4), {"n_estimators": [2, 3]}, {}),
        ]
    kind, grid, options = pick(rng, *choices)
    return Drawn(kind().set_params(**some(rng, 2, **options)), grid)


def after(steps, last, inputs="numbers", **grid):
    model = Pipeline([*((f"s{i}", step) for i, step in enumerate(steps)), ("m", last.model)])
    return Drawn(model, grid | {f"m__{key}": value for key, value in last.grid.items()}, inputs)


def text_step(rng):
    shared = {"ngram_range": [(1, 2)], "min_df": [2], "max_df": [0.6], "max_features": [9]}
    shared |= {"binary": [True], "analyzer": ["char_wb"], "stop_words": ["english"]}
    if rng.random() < 0.3:
        return CountVectorizer(**some(rng, 3, **shared))
    return TfidfVectorizer(**some(rng, 3, sublinear_tf=[True], norm=["l1", None], **shared))


def table_step(rng):
    scaler = pick(rng, preprocessing.StandardScaler, preprocessing.MinMaxScaler)()
    imputer = impute.SimpleImputer(strategy=pick(rng, "mean", "median", "most_frequent"))
    options = some(rng, 2, drop=["first", "if_binary"], sparse_output=[False], min_frequency=[4])
    encoder = pick(
        rng,
        preprocessing.OneHotEncoder(handle_unknown="ignore", **options),
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
        preprocessing.OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=99, encoded_missing_value=98
        ),
    )
    text = pick(rng, ["town", "kind"], compose.make_column_selector(dtype_exclude="number"))
    return compose.make_column_transformer(
        (make_pipeline(imputer, scaler), ["x0", "x1"]),
        (encoder, text),
        **some(rng, 2, remainder=["passthrough"], sparse_threshold=[0.0, 1.0]),
    )


def other_step(rng):
    """A step without a shortcut of its own. One makes collinear dummies."""
    bins = {"encode": "onehot-dense", "strategy": "uniform"}
    return pick(
        rng,
        impute.SimpleImputer(),
        preprocessing.RobustScaler(),
        decomposition.PCA(3),
        preprocessing.KBinsDiscretizer(3, **bins),
        preprocessing.FunctionTransformer(np.log1p, accept_sparse=True),
    )


def pipeline(rng, classes):
    last = pick(rng, with_shortcut, with_shortcut, with_shortcut, from_catalogue)(rng, classes)
    scaler = preprocessing.StandardScaler(**some(rng, 1, with_mean=[False], copy=[False]))
    return pick(
        rng,
        lambda: after([scaler], last),
        lambda: after([scaler], last),
        lambda: after([scaler, decomposition.PCA(3)], last, s1__n_components=[2, 3]),
        lambda: after([SelectKBest(k=3), "passthrough"], last, s0__k=[2, 3]),
        lambda: after([other_step(rng)], pick(rng, last, Drawn(last.model))),
        lambda: after([other_step(rng), scaler], pick(rng, last, Drawn(last.model))),
        lambda: after([text_step(rng)], last, "text"),
        lambda: after([table_step(rng)], last, "table"),
        lambda: after([table_step(rng)], last, "table"),
    )()


def wrapped(rng, classes):
    """A booster or another model inside a wrapper."""
    from imblearn.pipeline import Pipeline as ResamplingPipeline
    from imblearn.under_sampling import RandomUnderSampler

    inner = booster(rng, classes, False) if rng.random() < 0.6 else with_shortcut(rng, classes)
    model, members = inner.model, [("a", inner.model), ("b", simple(classes))]
    choices = [
        lambda: after([preprocessing.StandardScaler()], inner).model,
        lambda: make_pipeline(SelectFromModel(model), simple(classes)),
        lambda: model_selection.GridSearchCV(model, inner.grid, cv=2),
    ]
    if classes:
        choices += [
            lambda: calibration.CalibratedClassifierCV(model, cv=2),
            lambda: ensemble.VotingClassifier(members, voting=pick(rng, "soft", "hard")),
            lambda: ensemble.StackingClassifier(members, cv=2),
            lambda: multiclass.OneVsRestClassifier(model),
            lambda: model_selection.FixedThresholdClassifier(model, threshold=0.3),
            lambda: ResamplingPipeline([("s", RandomUnderSampler()), ("m", model)]),
        ]
    else:
        choices += [
            lambda: ensemble.VotingRegressor(members),
            lambda: compose.TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp),
        ]
    return Drawn(pick(rng, *choices)())


def opened(rng, classes):
    """A wrapper whose members take shortcuts, alone or as a pipeline's step."""
    inner = pick(rng, with_shortcut, with_shortcut, pipeline)(rng, classes)
    model, members = inner.model, [("a", inner.model), ("b", with_shortcut(rng, classes).model)]
    ranker, kind = pick(rng, simple, shallow)(classes), "Classifier" if classes else "Regressor"
    # Ties in accuracy are exact, and errors tie only where the predictions do.
    scoring = None if classes else pick(rng, None, "neg_mean_absolute_error")
    direction = pick(rng, "forward", "backward")
    selector = pick(
        rng,
        RFE(ranker, step=2),
        RFECV(ranker, step=2, cv=2, scoring=scoring),
        SelectFromModel(ranker),
        SequentialFeatureSelector(ranker, direction=direction, cv=2, scoring=scoring),
    )
    draws = {"n_iter": min(2, len(model_selection.ParameterGrid(inner.grid))), "cv": 2}
    choices = [
        model_selection.GridSearchCV(model, inner.grid, cv=2, scoring=scoring),
        model_selection.RandomizedSearchCV(model, inner.grid, **draws),
        getattr(ensemble, f"Voting{kind}")(members),
        getattr(ensemble, f"Stacking{kind}")(members, simple(classes), cv=2),
        getattr(multioutput, f"MultiOutput{kind}")(model),
    ]
    if classes:
        choices += [
            calibration.CalibratedClassifierCV(model, cv=2, ensemble=pick(rng, True, False)),
            pick(rng, multiclass.OneVsRestClassifier, multiclass.OneVsOneClassifier)(model),
        ]
    if rng.random() < 0.35:
        return after([SelectKBest(k=4), selector], with_shortcut(rng, classes))  # few steps
    return Drawn(pick(rng, *choices), inputs=inner.inputs)


@cache
def subclass_of(kind, classes):
    """A subclass that changes what its parent predicts."""

    def predict(self, X, **options):
        found = kind.predict(self, X, **options)
        return (
            np.where(np.arange(len(found)) % 7, found.T, self.classes_[0]).T
            if classes
            else found * 2
        )

    return type(f"Own{kind.__name__}", (kind,), {"predict": predict, "__module__": __name__})


def subclass(rng, classes):
    drawn = booster(rng, classes, False) if rng.random() < 0.5 else with_shortcut(rng, classes)
    kind = subclass_of(type(drawn.model), classes)
    return Drawn(kind(**drawn.model.get_params(deep=False)), drawn.grid)


def draw_model(rng, classes):
    families = (from_catalogue,) * 3 + (booster, with_shortcut, pipeline) * 2
    families += (wrapped, opened, subclass)
    drawn = pick(rng, *families)(rng, classes)
    params = drawn.model.get_params()
    unset = [name for name in params if name.endswith("random_state") and params[name] is None]
    if unset:
        drawn.model.set_params(**{name: seed for seed, name in enumerate(unset)})
    return drawn
