"""How like real tables their twins are, what they give away, and what they cost.

The variable JAXWGKS_TABLES names a folder that holds the files in `FILES`. A missing file is skipped. The other tables
come with scikit-learn or are made up. `python -m bench.twins speed` runs only the timings, and other arguments name
tables.
"""

import importlib.util
import os
import subprocess
import sys
import warnings
from pathlib import Path

from bench.harness import measure, target

# Each table's file and the options that read it.
FILES = {
    "German credit": ("german.csv", {}),
    "adult": ("adult.csv", {}),
    "penguins": ("penguins.csv", {"label": "species"}),
    "white wine": ("wine-white.csv", {}),
    "ionosphere": ("ionosphere.csv", {}),
}
# The model's settings were chosen on the first seven. The others were tried afterwards.
TABLES = (*FILES, "breast_cancer", "digits", "start and end", "iris", "wine", "diabetes", "moons")
CLUSTERED = ("ionosphere", "digits")  # These have looser targets.
REPEATS = 3  # Each figure is the mean over this many splits or fits.


def read(name):
    """Returns the table's features, without repeated rows, and its labels, or None if its file is missing."""
    import numpy as np
    import pandas
    from sklearn import datasets

    from jaxwgks import read_dataset

    if name in FILES:
        folder, (file, options) = os.environ.get("JAXWGKS_TABLES"), FILES[name]
        if folder is None or not Path(folder, file).exists():
            return None
        data = read_dataset(Path(folder, file), missing="keep", progress=False, **options)
        X, y = data.to_frame(), data.codes
    elif name == "start and end":
        rng = np.random.default_rng(0)
        start, days = rng.integers(1000, size=600), 1 + rng.poisson(7, 600)
        X = pandas.DataFrame({"start": start, "end": start + days, "site": rng.choice(list("abc"), 600)})
        y = (days + 1.3 * rng.logistic(size=600) > 8).astype(int)
    elif name == "moons":
        X, y = datasets.make_moons(800, noise=0.25, random_state=0)
    else:
        options = {"scaled": False} if name == "diabetes" else {}
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, **options)
        y = (y > np.median(y)).astype(int) if name == "diabetes" else y
    X = pandas.DataFrame(X)
    kept = ~X.duplicated().to_numpy()
    return X[kept].reset_index(drop=True), y[kept]


def encoded(X):
    """Returns standardised numbers with gaps at their mean, and an indicator for each category."""
    import numpy as np
    import pandas
    from sklearn import preprocessing

    scaled = np.nan_to_num(preprocessing.scale(X.select_dtypes("number").astype(float)))
    text = X.select_dtypes(exclude="number")
    return np.hstack([scaled, pandas.get_dummies(text, dummy_na=True, dtype=float)]) if text.size else scaled


def best_error(X, y):
    """Returns the least 5-fold error of logistic regression, LDA and boosted trees, with scikit-learn's defaults."""
    from sklearn import discriminant_analysis, ensemble, linear_model, model_selection

    models = (
        linear_model.LogisticRegression(max_iter=500),
        discriminant_analysis.LinearDiscriminantAnalysis(),
        ensemble.HistGradientBoostingClassifier(random_state=0),
    )
    x, folds = encoded(X), model_selection.StratifiedKFold(5, shuffle=True, random_state=0)
    return min((model_selection.cross_val_predict(model, x, y, cv=folds) != y).mean() for model in models)


def auc(real, made):
    """Returns how well default boosted trees tell the two apart, by 5-fold cross-validation."""
    import numpy as np
    import pandas
    from sklearn import ensemble, model_selection

    both = pandas.concat([real, pandas.DataFrame(made)], ignore_index=True)
    both = both.astype(
        {name: float if dtype.kind in "biuf" else "category" for name, dtype in real.dtypes.items()}
    )
    model = ensemble.HistGradientBoostingClassifier(categorical_features="from_dtype", random_state=0)
    is_real = np.arange(len(both)) < len(real)
    return model_selection.cross_val_score(model, both.rename(columns=str), is_real, scoring="roc_auc").mean()


def likeness(name):
    import numpy as np

    from jaxwgks import Problem

    if (table := read(name)) is None:
        print(f"  {name}: skipped, as JAXWGKS_TABLES names no folder with {FILES[name][0]}")
        return
    X, y = table
    twins, aucs = [Problem.fit(X, y, seed=seed, progress=False) for seed in range(REPEATS)], []
    for seed in range(REPEATS):
        order = np.random.default_rng(seed).permutation(len(y))
        seen, held_out = np.array_split(order, 2)
        half = Problem.fit(X.iloc[seen], y[seen], progress=False)
        aucs.append(auc(X.iloc[held_out], half.sample(len(held_out), stratify=False, seed=0)[0]))
    shuffled = Problem.fit(X, y[order], progress=False)
    errors, best, loose = np.array([twin.bayes_error for twin in twins]), best_error(X, y), name in CLUSTERED
    reports = [twin.fit_report for twin in twins]
    print(f"  {name}: {reports[0].model}, Bayes error {errors.mean():.3f}, best classifier {best:.3f}")
    target("Bayes error from that, at worst", np.abs(errors - best).max(), at_most=0.05 if loose else 0.03)
    target("AUC against held-out real rows", np.mean(aucs), at_most=0.8 if loose else 0.65)
    target("the AUC that the fit reports", np.mean([report.auc for report in reports]))
    target("closest share", np.mean([report.closest_share for report in reports]), at_most=0.6)
    target(
        "Bayes error from chance, with shuffled labels",
        abs(1 - shuffled.priors.max() - shuffled.bayes_error),
        at_most=0.01,
    )


def made_up(rows, columns):
    """Returns dependent columns, of which every third holds categories and one has gaps, and two classes."""
    import numpy as np
    import pandas

    rng = np.random.default_rng(0)
    z = rng.normal(size=(rows, columns)).cumsum(1) / np.sqrt(np.arange(1, columns + 1))
    X = pandas.DataFrame(np.exp(z).round(3)).add_prefix("c")
    for name in X.columns[:15:3]:
        X[name] = pandas.qcut(X[name], 8, labels=list("dagbhecf"))
    X["c1"] = X["c1"].mask(rng.random(rows) < 0.1)
    signal = z[:, 1] * z[:, 8 % columns] + z[:, 3 % columns] - z[:, 14 % columns]
    return X, (signal + rng.logistic(size=rows) / 2 > 1).astype(int)


def boosted_fit(*shape):
    from sklearn.ensemble import HistGradientBoostingClassifier

    X, y = made_up(*shape)
    return lambda: HistGradientBoostingClassifier(categorical_features="from_dtype").fit(X, y).n_iter_


def twin_fit(*shape):
    import sklearn.ensemble  # noqa: F401  (Its import is not part of the time.)

    from jaxwgks import Problem

    warnings.simplefilter("ignore")
    X, y = made_up(*shape)
    return lambda: Problem.fit(X, y, progress=False).bayes_error


def stream(n):
    from jaxwgks import Problem

    problem = Problem.fit(*made_up(50_000, 15), progress=False)
    return lambda: sum(len(p) for _, _, p in problem.batches(n, 10_000, posteriors=True, seed=0))


def speed():
    for shape in ((50_000, 15), (2000, 320)):
        size = "{:,} × {}".format(*shape)
        theirs = measure(f"HistGradientBoostingClassifier, {size}", boosted_fit, *shape, repeats=0)
        ours = measure(f"Problem.fit, {size}", twin_fit, *shape, repeats=0)
        target("a twin's fit, in fits of boosted trees", ours.first / theirs.first, at_most=10)
    measure("1e6 rows with posteriors, in batches", stream, 10**6, repeats=0)
    alone = measure("Problem.fit, 600 × 2", twin_fit, 600, 2, repeats=1)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            beside = measure("the same beside a busy process", twin_fit, 600, 2, repeats=1)
        finally:
            busy.kill()
    target("times as long beside a busy process", beside.warm / alone.warm, at_most=2)


def main(parts=("speed", *TABLES)):
    if not all(map(importlib.util.find_spec, ("sklearn", "pandas"))):
        print("  skipped: scikit-learn or pandas is not installed")
        return
    from jaxwgks.base.threads import one_thread

    for part in parts:
        if part == "speed":
            speed()
            continue
        importlib.import_module("sklearn.ensemble")
        with warnings.catch_warnings(action="ignore"), one_thread():
            likeness(part)


if __name__ == "__main__":
    main(*[sys.argv[1:]] * (len(sys.argv) > 1))
