"""Ten-fold cross-validation of scikit-learn's counterparts of three Weka classifiers."""

import math
from typing import Any

import numpy as np

from jaxwgks.base.checks import Floats, Integers
from jaxwgks.base.extras import import_extra
from jaxwgks.base.random.host_random import HostRandom

FOLDS = 10  # The paper uses ten folds.
CLASSIFIERS = ("naive_bayes", "decision_tree", "random_tree")


def counterparts(n_features: int, random_state: int) -> list[Any]:
    """Returns classifiers like Naive Bayes, PART and Random Tree. PART's C4.5 trees have two rows a leaf."""
    tree = import_extra("sklearn.tree", "study").DecisionTreeClassifier
    return [
        import_extra("sklearn.naive_bayes", "study").GaussianNB(),
        tree(criterion="entropy", min_samples_leaf=2, random_state=random_state),
        tree(criterion="entropy", max_features=int(math.log2(n_features)) + 1, random_state=random_state),
    ]


def stratified_folds(y: Integers, random: HostRandom) -> Integers:
    """Returns each row's fold. Dealing the classes out in turn also works where all have under ten rows."""
    order = random.permutation(len(y))
    folds = np.empty(len(y), np.int64)
    folds[order[np.argsort(y[order], kind="stable")]] = np.arange(len(y)) % FOLDS
    return folds


def accuracies(X: Floats, y: Integers, random: HostRandom) -> list[float]:
    """Returns the share of rows that each classifier gets right when they are held out, on the same folds."""
    folds = stratified_folds(y, random)
    right = np.zeros(len(CLASSIFIERS), np.int64)
    # At 26 rows scikit-learn's checks cost more than its fits.
    with import_extra("sklearn", "study").config_context(assume_finite=True, skip_parameter_validation=True):
        for fold in range(FOLDS):
            held_out = folds == fold
            if not np.ptp(X[~held_out], axis=0).any():  # GaussianNB would divide by a variance of 0.
                right += (np.bincount(y[~held_out]).argmax() == y[held_out]).sum()
                continue
            for i, model in enumerate(counterparts(X.shape[1], random.one_below(2**32))):
                right[i] += (model.fit(X[~held_out], y[~held_out]).predict(X[held_out]) == y[held_out]).sum()
    return (right / len(y)).tolist()
