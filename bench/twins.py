"""How like public tables their twins are, beside SDV's Gaussian copula, and what a twin costs.

The variable JAXWGKS_TABLES names a folder that holds the files in `FILES`. A missing file, or a missing SDV 2, is
skipped. Breast cancer comes with scikit-learn.
"""

import importlib.util
import math
import os
import warnings
from pathlib import Path

from bench.harness import in_fresh_process, measure, target

# Each table's file and the options that read it.
FILES = {
    "German credit": ("german.csv", {}),
    "adult": ("adult.csv", {}),
    "white wine": ("wine-white.csv", {}),
    "white wine, no repeats": ("wine-white.csv", {}),
    "white wine over 5, no repeats": ("wine-white.csv", {}),
    "penguins": ("penguins.csv", {"label": "species"}),
}
MODELS = ("logistic regression", "boosted trees", "15-NN")
REPEATS = 3  # Each figure is the mean over this many splits or made tables, or the worst of as many shuffles.
ROWS, COLUMNS = 50_000, 15


def read(name):
    """Returns the table's features and labels, or None if its file is missing."""
    from sklearn.datasets import load_breast_cancer

    from jaxwgks import read_dataset

    if name not in FILES:
        X, y = load_breast_cancer(return_X_y=True, as_frame=True)
        return X, y.to_numpy()
    folder, (file, options) = os.environ.get("JAXWGKS_TABLES"), FILES[name]
    if folder is None or not Path(folder, file).exists():
        return None
    data = read_dataset(Path(folder, file), missing="keep", progress=False, **options)
    X = data.to_frame()
    kept = ~X.duplicated().to_numpy() if name.endswith("no repeats") else slice(None)
    y = (data.y > 5).astype(int) if "over 5" in name else data.codes
    return X[kept].reset_index(drop=True), y[kept]


def cross_validated_errors(X, y, seed):
    """Returns the 5-fold error of each of `MODELS`, with scikit-learn's defaults."""
    import pandas
    from sklearn import ensemble, impute, linear_model, model_selection, neighbors, pipeline, preprocessing

    scaled = preprocessing.scale(X.select_dtypes("number").astype(float))
    text = X.select_dtypes(exclude="number")
    encoded = pandas.get_dummies(text, dummy_na=True, dtype=float) if text.size else text
    encoded = pandas.concat([pandas.DataFrame(scaled), encoded], axis=1).to_numpy(float)
    folds = model_selection.KFold(5, shuffle=True, random_state=seed)
    pairs = (
        (
            pipeline.make_pipeline(impute.SimpleImputer(), linear_model.LogisticRegression(max_iter=500)),
            encoded,
        ),
        (ensemble.HistGradientBoostingClassifier(random_state=seed), X),
        (pipeline.make_pipeline(impute.SimpleImputer(), neighbors.KNeighborsClassifier(15)), encoded),
    )
    return [
        (model_selection.cross_val_predict(model, rows, y, cv=folds) != y).mean() for model, rows in pairs
    ]


def auc(real, made):
    """Returns how well default boosted trees tell the two apart, by 5-fold cross-validation."""
    import numpy as np
    import pandas
    from sklearn import ensemble, model_selection

    categories = {name: dtype if dtype == "category" else float for name, dtype in real.dtypes.items()}
    both = pandas.concat([real.astype(categories), made.astype(categories)], ignore_index=True)
    model, is_real = ensemble.HistGradientBoostingClassifier(random_state=0), np.arange(len(both)) < len(real)
    return model_selection.cross_val_score(model, both, is_real, scoring="roc_auc").mean()


def copula_rows(X, n):
    from sdv.metadata import Metadata
    from sdv.single_table import GaussianCopulaSynthesizer

    kinds = {name: "categorical" if dtype == "category" else "numerical" for name, dtype in X.dtypes.items()}
    metadata = Metadata.load_from_dict(
        {"tables": {"X": {"columns": {n: {"sdtype": kinds[n]} for n in kinds}}}}
    )
    synthesizer = GaussianCopulaSynthesizer(metadata)
    synthesizer.fit(
        {"X": X.astype({name: object if kinds[name] == "categorical" else float for name in kinds})}
    )
    return synthesizer.sample(n, seed=0)["X"]


def likeness(name):
    import numpy as np

    from jaxwgks import Problem

    warnings.simplefilter("ignore")
    if (table := read(name)) is None:
        return None
    (X, y), seeds = table, range(REPEATS)
    problem = Problem.fit(X, y, model="trees", progress=False)
    found = {
        "real": np.mean([cross_validated_errors(X, y, seed) for seed in seeds], axis=0),
        "made": np.mean([cross_validated_errors(*problem.sample(len(y), seed=s), s) for s in seeds], axis=0),
        "bayes": problem.bayes_error,
        "copied": problem.fit_report.copied_share,
        "ours": [],
        "copula": [],
        "shuffled": [],
    }
    for seed in seeds:
        order = np.random.default_rng(seed).permutation(len(y))
        seen, held_out = np.array_split(order, 2)
        half = Problem.fit(X.iloc[seen], y[seen], model="trees", progress=False)
        found["ours"].append(auc(X.iloc[held_out], half.sample(len(held_out), stratify=False, seed=0)[0]))
        if importlib.util.find_spec("sdv"):
            found["copula"].append(auc(X.iloc[held_out], copula_rows(X.iloc[seen], len(held_out))))
        shuffled = Problem.fit(X, y[order], model="trees", progress=False)
        found["shuffled"].append(abs(shuffled.bayes_error - (1 - shuffled.priors.max())))
    return found


def large_table():
    """Returns 10 columns of numbers and 5 of categories, all dependent, with gaps in one, and two classes."""
    import numpy as np
    import pandas

    rng = np.random.default_rng(0)
    z = rng.normal(size=(ROWS, COLUMNS)).cumsum(1) / np.sqrt(np.arange(1, COLUMNS + 1))
    X = pandas.DataFrame(np.exp(z).round(3)).add_prefix("c")
    for name in X.columns[::3]:
        X[name] = pandas.qcut(X[name], 8, labels=list("dagbhecf"))
    X["c1"] = X["c1"].mask(rng.random(ROWS) < 0.1)
    return X, (z[:, 1] * z[:, 8] + z[:, 3] - z[:, 14] + rng.logistic(size=ROWS) / 2 > 1).astype(int)


def boosted_fit():
    from sklearn.ensemble import HistGradientBoostingClassifier

    X, y = large_table()
    return lambda: HistGradientBoostingClassifier(random_state=0).fit(X, y).n_iter_


def twin_fit():
    from jaxwgks import Problem

    X, y = large_table()
    return lambda: Problem.fit(X, y, progress=False).bayes_error


def stream(n):
    from jaxwgks import Problem

    problem = Problem.fit(*large_table(), progress=False)
    return lambda: sum(len(p) for _, _, p in problem.batches(n, 10_000, posteriors=True, seed=0))


def main():
    if not all(map(importlib.util.find_spec, ("sklearn", "pandas"))):
        print("  skipped: scikit-learn or pandas is not installed")
        return
    theirs = measure(f"HistGradientBoostingClassifier, {ROWS:,} × {COLUMNS}", boosted_fit, repeats=2)
    ours = measure(f"Problem.fit with trees, {ROWS:,} × {COLUMNS}", twin_fit, repeats=2)
    rows = measure("1e6 rows with posteriors, in batches", stream, 10**6, repeats=0)
    target("a twin's fit, in fits of boosted trees", ours.warm / theirs.warm, at_most=10)
    target("seconds for 1e6 rows with posteriors", rows.first, at_most=60)
    for name in (*FILES, "breast cancer"):
        if (found := in_fresh_process(likeness, name)) is None:
            print(f"  {name}: skipped, as JAXWGKS_TABLES names no folder with {FILES[name][0]}")
            continue
        print(f"  {name}: Bayes error {found['bayes']:.3f}, copied rows {found['copied']:.3f}")
        for model, real, made in zip(MODELS, found["real"], found["made"], strict=True):
            target(f"{model}: real {real:.3f}, made {made:.3f}", abs(real - made), at_most=0.05)
        target("Bayes error from the best real error", abs(found["bayes"] - min(found["real"])), at_most=0.04)
        target("AUC against held-out real rows", sum(found["ours"]) / REPEATS, at_most=0.7)
        target("the same for SDV's Gaussian copula", sum(found["copula"] or [math.nan]) / REPEATS)
        target("Bayes error from chance, with shuffled labels", max(found["shuffled"]), at_most=0.02)
