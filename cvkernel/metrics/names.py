"""The built-in scorers, by name: scikit-learn's names, and short ones for positive losses."""

import copyreg
import pickle
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import cloudpickle
import numpy as np

from cvkernel.data.targets import Task
from cvkernel.kernels.jit import Array
from cvkernel.kernels.metrics import counts
from cvkernel.kernels.metrics.losses import sum_rows
from cvkernel.kernels.metrics.ranking import rank_scores
from cvkernel.metrics import queries
from cvkernel.metrics.classification import agreement, areas, overlap, probability, risks
from cvkernel.metrics.classification.tally import occurring
from cvkernel.metrics.regression import association, deviations
from cvkernel.metrics.regression import scorers as regression_scorers
from cvkernel.metrics.scorer import WEIGHTLESS, Scored, Scorer, as_loss, each_segment

_SINGLE: tuple[Task, ...] = ("binary", "multiclass")
_CLASSES: tuple[Task, ...] = (*_SINGLE, "multilabel")
_SHARE = (0.0, 1.0)


def _row_mean(values: Array, scored: Scored) -> Array:
    return deviations.mean_of(sum_rows(values.__getitem__, scored.weights, scored.bounds))


def _counting(
    name: str,
    of_margins: Callable[[Array, int, float], Array],
    tasks: tuple[Task, ...],
    undefined: str = WEIGHTLESS,
    limits: tuple[float, float] = _SHARE,
) -> Scorer:
    return Scorer(
        name,
        lambda scored: of_margins(scored.margins, scored.target.positive, scored.fill),
        tasks=tasks,
        limits=limits,
        undefined=undefined,
        of_margins=of_margins,
    )


def _overlaps(name: str, terms: overlap.Terms, undefined: str) -> Iterator[Scorer]:
    def binary(margins: Array, positive: int, fill: float) -> Array:
        return counts.overlap(margins[:, :, positive : positive + 1], terms, fill)[0][:, 0]

    def of_margins(average: str, margins: Array, positive: int, fill: float) -> Array:
        return overlap.class_average(margins, terms, average, 0.0)[0]

    def averaged(average: str, scored: Scored) -> Array:
        seen = None
        if scored.target.classes is not None:
            seen = occurring(scored.margins, lambda: scored.count(None, margins=True))
        fill = scored.fill if average == "micro" else 0.0
        return overlap.class_average(scored.margins, terms, average, fill, seen)[0]

    def by_row(scored: Scored) -> Array:
        margins = counts.row_margins(scored.truth, scored.first_of("values"))
        return _row_mean(counts.overlap(margins, terms, 0.0)[0][:, 0], scored)

    yield replace(_counting(name, binary, ("binary",), undefined), needs_positive=True)
    for average in ("micro", "macro", "weighted"):
        scorer = _counting(f"{name}_{average}", partial(of_margins, average), _CLASSES, undefined)
        yield replace(scorer, by_segment=partial(averaged, average))
    yield Scorer(f"{name}_samples", by_row, tasks=("multilabel",), limits=_SHARE, scope="row")


def _rates() -> Iterator[Scorer]:
    def of_class(
        is_positive: bool, terms: overlap.Terms, margins: Array, positive: int, fill: float
    ) -> Array:
        label = positive if is_positive else 1 - positive
        return counts.overlap(margins[:, :, label : label + 1], terms, fill)[0][:, 0]

    for name, side, terms in (
        ("sensitivity", "positive", overlap.RECALL),
        ("specificity", "negative", overlap.RECALL),
        ("npv", "predicted negative", overlap.PRECISION),
    ):
        rate = partial(of_class, side == "positive", terms)
        yield replace(_counting(name, rate, ("binary",), f"no row is {side}"), needs_positive=True)


def _accuracy(scored: Scored) -> Array:
    if scored.target.task == "multilabel":
        return _row_mean(agreement.exact_rows(scored.truth, scored.first_of("values")), scored)
    return agreement.accuracy_of(scored.margins)


def _agreements() -> Iterator[Scorer]:
    accuracy = _counting("accuracy", lambda m, *_: agreement.accuracy_of(m), _CLASSES)
    yield replace(accuracy, by_segment=_accuracy, scope="row")
    yield _counting("balanced_accuracy", lambda m, *_: agreement.balanced_accuracy_of(m), _SINGLE)
    constant = "the true or the predicted class never varies"
    yield _counting(
        "matthews_corrcoef",
        lambda m, _, fill: agreement.matthews_of(m, fill),
        _SINGLE,
        constant,
        (-1, 1),
    )
    kappa = _counting(
        "cohen_kappa", lambda m, *_: agreement.plain_kappa_of(m), _SINGLE, constant, (-1, 1)
    )
    yield kappa
    yield replace(
        kappa,
        name="quadratic_kappa",
        by_segment=lambda s: agreement.kappa_of(s.count(s.weights, margins=False), "quadratic"),
    )


def _area(part: Scored, area: areas.Area, scores: Array, average: str, positive: int) -> float:
    if part.target.task != "binary":
        return float(areas.against_rest(area, part.truth, scores, part.weights, average))
    column = scores[:, positive] if scores.ndim == 2 else scores if positive else -scores
    return area(rank_scores(part.truth, positive, column, part.weights))


def _rankings() -> Iterator[Scorer]:
    def auc(part: Scored) -> float:
        return _area(part, areas.roc_area, part.first_of("decision", "proba"), "macro", 1)

    def precision(part: Scored) -> float:
        area = partial(areas.precision_area, fill=part.fill)
        return _area(part, area, part.first_of("decision", "proba"), "macro", part.target.positive)

    def several(scheme: str, average: str, part: Scored) -> float:
        scores = part.first_of("proba", "decision")
        if scheme == "ovo" and part.target.task == "multiclass":
            return areas.one_against_one(part.truth, scores, average == "weighted")
        return _area(part, areas.roc_area, scores, average, 1)

    def gini(scored: Scored) -> Array:
        if scored.target.has_classes:
            return np.asarray(2 * each_segment(auc)(scored) - 1)
        return regression_scorers.over_outputs(association.gini, scored)

    def top_two(scored: Scored) -> Array:
        scores = scored.first_of("decision", "proba")
        sums = probability.total_of(
            probability.row_in_top(2), scored.truth, scores, scored.weights, scored.bounds
        )
        return deviations.mean_of(sums)

    ranking = Scorer(
        "roc_auc",
        each_segment(auc),
        ("decision", "proba"),
        ("binary", "multilabel"),
        limits=_SHARE,
        undefined="a class is missing from its rows",
        scope="pairs",
    )
    yield ranking
    yield replace(
        ranking,
        name="gini",
        by_segment=gini,
        tasks=("binary", "regression"),
        limits=(-1.0, 1.0),
        undefined=f"{regression_scorers.CONSTANT} within it",
    )
    yield replace(
        ranking,
        name="average_precision",
        by_segment=each_segment(precision),
        tasks=_CLASSES,
        needs_positive=True,
    )
    yield replace(
        ranking,
        name="top_k_accuracy",
        by_segment=top_two,
        tasks=("multiclass",),
        undefined=WEIGHTLESS,
        scope="row",
    )
    for scheme in ("ovr", "ovo"):
        for suffix, average in (("", "macro"), ("_weighted", "weighted")):
            yield replace(
                ranking,
                name=f"roc_auc_{scheme}{suffix}",
                by_segment=each_segment(partial(several, scheme, average)),
                needs=("proba", "decision"),
                tasks=_CLASSES,
                takes_weights=scheme == "ovr",
            )


def _probability_loss(values: probability.RowValues, scored: Scored) -> Array:
    """Average a loss over the rows. Each label of a multilabel task is a yes or no of its own."""
    truth, proba = scored.truth, scored.first_of("proba")
    pairs = zip(truth.T, proba.T, strict=True) if truth.ndim == 2 else [(truth, proba)]
    sums = [
        probability.total_of(values, true, shares, scored.weights, scored.bounds)
        for true, shares in pairs
    ]
    return deviations.mean_of(np.sum(sums, axis=0))


def _brier(scored: Scored) -> Array:
    halve = scored.target.task != "multiclass"
    return _probability_loss(probability.row_brier, scored) / (2 if halve else 1)


def _all() -> Iterator[Scorer]:
    yield from _agreements()
    yield from _overlaps("precision", overlap.PRECISION, "no row is predicted positive")
    yield from _overlaps("recall", overlap.RECALL, "no row is positive")
    yield from _overlaps("f1", overlap.F1, "no row is positive or predicted positive")
    yield from _overlaps("jaccard", overlap.JACCARD, "no row is positive or predicted positive")
    yield from _rates()
    yield from _rankings()
    for name, negated, function in (
        ("log_loss", "neg_log_loss", partial(_probability_loss, probability.row_log_loss)),
        ("brier", "neg_brier_score", _brier),
    ):
        loss = Scorer(name, function, ("proba",), _CLASSES, undefined=WEIGHTLESS, scope="row")
        yield from as_loss(replace(loss, takes_log=name == "log_loss"), negated)
    yield from risks.calibrations()
    yield from regression_scorers.plain()
    yield from queries.plain()


_WITH_NUMBER: dict[str, Callable[[float], Scorer]] = {
    "ndcg": queries.ndcg_at,
    "net_benefit": risks.net_benefit_at,
    "pinball": regression_scorers.pinball_at,
    **{n: partial(regression_scorers.tweedie_at, n) for n in regression_scorers.TWEEDIE_NAMES},
}


class _BuiltIn(dict[str, Scorer]):
    """Also makes the scorers whose name ends in a number, as "ndcg@10" does."""

    def __missing__(self, name: str) -> Scorer:
        family, at, text = name.partition("@")
        if not at or family not in _WITH_NUMBER:
            raise KeyError(name)
        try:
            scorer = _WITH_NUMBER[family](int(text) if text.isdecimal() else float(text))
        except ValueError as error:
            raise ValueError(f"The metric {name!r} has a wrong number after @: {error}") from None
        return replace(scorer, name=name, built_in=name)


BUILT_IN = _BuiltIn({scorer.name: replace(scorer, built_in=scorer.name) for scorer in _all()})


def built_in_name(scorer: Scorer) -> str | None:
    """Return the name under which a scorer is built in, whatever the user has called it."""
    return scorer.built_in


def is_thread_safe(scorer: Scorer) -> bool:
    """Tell a built-in metric from a user's own function, which may not be safe on threads."""
    return built_in_name(scorer) is not None


def _unpickle(key: str | None, name: str, state: bytes) -> Scorer:
    return Scorer(**pickle.loads(state)) if key is None else replace(BUILT_IN[key], name=name)


def _pickle(scorer: Scorer) -> tuple[Any, ...]:
    """Pickle a built-in scorer by name, and any other with its closures."""
    key = built_in_name(scorer)
    return _unpickle, (key, scorer.name, b"" if key else cloudpickle.dumps(vars(scorer)))


copyreg.pickle(Scorer, _pickle)
