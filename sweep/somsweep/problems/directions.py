"""Which way a metric is better: as declared, or as known for certain. It is never guessed."""

import re
from collections.abc import Iterable, Mapping
from typing import Literal

Direction = Literal["lower", "higher"]

# The problems that score what a method returns, and so name all its results themselves.
SCORED_PROBLEMS = {
    "motifs": {"score": "higher", "correlation": "higher"},
    "families": {
        "training_accuracy": "higher",
        "overall_accuracy": "higher",
        "agreement": "higher",
        "epoch_error": "lower",
        "topographic_error": "lower",
    },
}
# scikit-learn's scorers take these with "neg_" before them, so that higher is always better.
_SCIKIT_LEARN_LOSSES = """
    brier_score log_loss max_error mean_absolute_error mean_absolute_percentage_error
    mean_gamma_deviance mean_poisson_deviance mean_squared_error mean_squared_log_error
    median_absolute_error negative_likelihood_ratio root_mean_squared_error
    root_mean_squared_log_error
"""
_SCIKIT_LEARN_SCORES = """
    accuracy adjusted_mutual_info_score adjusted_rand_score average_precision balanced_accuracy
    completeness_score d2_absolute_error_score d2_brier_score d2_log_loss_score explained_variance
    fowlkes_mallows_score homogeneity_score matthews_corrcoef mutual_info_score
    normalized_mutual_info_score positive_likelihood_ratio r2 rand_score roc_auc roc_auc_ovo
    roc_auc_ovo_weighted roc_auc_ovr roc_auc_ovr_weighted top_k_accuracy v_measure_score
"""
_LOWER = """
    aic bic brier cross_entropy error fit_time logloss loss mae mape mse neg_log_likelihood nll
    perplexity rmse runtime score_time seconds
"""
_HIGHER = "auc auprc auroc f_measure log_likelihood mcc"
_BY_NAME = {
    **dict.fromkeys((_LOWER + _SCIKIT_LEARN_LOSSES).split(), "lower"),
    **dict.fromkeys((_HIGHER + _SCIKIT_LEARN_SCORES).split(), "higher"),
    **{f"neg_{loss}": "higher" for loss in _SCIKIT_LEARN_LOSSES.split()},
    **{
        score + average: "higher"
        for score in ("f1", "jaccard", "precision", "recall")
        for average in ("", "_macro", "_micro", "_samples", "_weighted")
    },
}
# Which items a metric was measured on does not change its direction.
_SPLIT = re.compile(r"^(mean_)?(train|val|valid|validation|test)_")


def direction_of(metric: str, declared: Mapping[str, str], problems: Iterable[str]) -> str | None:
    """``"lower"``, ``"higher"``, or None if nobody has said."""
    for known in (declared, *(SCORED_PROBLEMS.get(problem, {}) for problem in problems)):
        if metric in known:
            return known[metric]
    return _BY_NAME.get(_SPLIT.sub("", metric.lower()))


def how_to_declare(metric: str) -> str:
    return (
        f"It is not known whether a lower or a higher {metric} is better. Declare it in the spec, "
        f'as {metric} = "lower" or "higher" under [metrics], and run that again'
    )
