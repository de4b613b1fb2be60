"""Columns, rows and figures that would mislead are left out or reported, and clean data draw no warning."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from scipy.stats import binom, chi2
from sklearn import datasets

import jaxwgks as jw

X, Y = datasets.load_wine(return_X_y=True)
X = (X - X.min(axis=0)) / np.ptp(X, axis=0)
FRAME = pd.DataFrame(X[:, :3], columns=["a", "b", "c"]).assign(kind=Y)
IDS = 10**6 + np.random.default_rng(0).choice(10**6, len(Y), replace=False)


@pytest.fixture
def save(tmp_path):
    def run(**first):
        pd.concat([pd.DataFrame(first), FRAME], axis=1).to_csv(tmp_path / "a.csv", index=False)
        return tmp_path / "a.csv"

    return run


@pytest.mark.parametrize("name", ["Id", "ID", "PlotID", "plotId", "customer_id", "Sample ID", "id.number"])
def test_an_id_is_left_out_aloud_unless_kept(save, name):
    path = save(**{name: IDS})
    with pytest.warns(jw.AccuracyWarning, match=f"left out column '{name}', as it is an ID; keep="):
        data = jw.read_dataset(path)
    assert data.left_out == [name] and np.array_equal(data.X, X[:, :3])
    assert np.array_equal(jw.read_dataset(path, keep=name).X[:, 0], IDS)


@pytest.mark.parametrize(
    ("name", "values"), [("acid", IDS), ("width", IDS), ("LIPID", IDS), ("IDH1", IDS), ("id", IDS / 7)]
)
def test_other_columns_are_no_ids(save, name, values):
    assert jw.read_dataset(save(**{name: values})).feature_names == [name, "a", "b", "c"]


def test_an_id_without_a_word_break_stays_with_a_warning(save):
    with pytest.warns(jw.AccuracyWarning, match="'PLOTID' looks like a row number or an ID"):
        assert jw.read_dataset(save(PLOTID=IDS)).left_out == []


def test_an_id_in_the_last_column_is_no_label_unless_it_names_classes(tmp_path):
    FRAME.assign(row_id=IDS).to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.raises(ValueError, match="last column, 'row_id', is an ID; name the label"):
        jw.read_dataset(path)
    with pytest.warns(jw.AccuracyWarning, match="left out column 'row_id'"):
        assert np.array_equal(jw.read_dataset(path, label="kind").y, Y)
    FRAME.rename(columns={"kind": "kind_id"}).to_csv(path, index=False)
    assert np.array_equal(jw.read_dataset(path).y, Y)


def test_a_column_named_like_a_label(save):
    for name in ("class_id", "Class", "target"):
        with pytest.raises(ValueError, match=f"the label could be '{name}' or the last column, 'kind'"):
            jw.read_dataset(save(**{name: Y}))
    assert jw.read_dataset(save(Class=Y % 2), label="Class").label == "Class"


def test_the_column_named_target_goes_before_a_last_one_of_measurements(tmp_path):
    frame = datasets.load_wine(as_frame=True).frame
    frame[["target", *frame.columns[:-1]]].to_csv(path := tmp_path / "a.csv", index=False)
    data = jw.read_dataset(path)
    assert np.array_equal(data.y, Y) and np.array_equal(data.X, frame.iloc[:, :-1])


def test_a_lone_first_column_of_text_may_be_the_label(save):
    with pytest.raises(ValueError, match="the label could be 'letter' or the last column, 'kind'"):
        jw.read_dataset(save(letter=np.array(list("ABC"))[Y]))


def test_a_column_that_decides_the_distances():
    with pytest.warns(jw.AccuracyWarning, match=r'column 13 .* decides the distances.*scale="minmax"'):
        jw.measure_boundary(np.column_stack([X, IDS]), Y)
    with pytest.warns(jw.AccuracyWarning, match="column 'code' .* decides the distances"):
        jw.measure_boundary(FRAME[["a", "b"]].assign(code=IDS), Y)


@pytest.mark.parametrize("leak", [Y, np.array([7, -1, 3.5])[Y], np.arange(len(Y)), Y + X[:, 0] / 2])
def test_a_column_that_gives_the_label_away(leak):
    with pytest.warns(jw.AccuracyWarning, match="column 13 .* alone gives the label away"):
        jw.measure_boundary(np.column_stack([X, leak]), Y, scale="minmax")


def test_repeated_rows():
    rows = np.r_[: len(Y), :40]
    with pytest.warns(jw.AccuracyWarning, match="40 of 218 rows repeat"):
        jw.measure_boundary(X[rows], Y[rows])


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_clean_data_draw_no_warning(name, tmp_path, recwarn):
    frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
    frame.to_csv(tmp_path / "a.csv", index=False)
    data = jw.read_dataset(tmp_path / "a.csv")
    jw.measure_boundary(data.X, data.y, scale="minmax")
    assert not recwarn.list and np.array_equal(np.column_stack([data.X, data.y]), frame)


def test_the_command_names_flags_and_what_it_left_out(cli, save):
    save(PlotID=IDS)
    status, out, err = cli("boundary measure a.csv")
    assert status == 0 and "PlotID" in out and "it is an ID; --keep makes" in err
    assert "bounds_caveat" in out and "too few for 3 features" in out
    status, out, err = cli("boundary measure a.csv --keep PlotID")
    assert "column 'PlotID' holds 100.0%" in err and "use --scale minmax" in err
    assert cli.json("boundary measure a.csv --keep PlotID")["n_features"] == 4
    save(gap=[1.0, None, *X[2:, 5]])
    cli.refuses("boundary measure a.csv", "with --drop, or the rows with --drop-missing")
    cli.refuses("boundary measure a.csv --sheet a", "leave out --sheet")


def gaussians(n, d, error):
    rng = np.random.default_rng([n, d])
    y, points = rng.integers(2, size=n), rng.standard_normal((n, d))
    points[:, 0] -= 2 * ndtri(error) * y
    return jw.measure_boundary(points, y)


def withheld_bound(found):
    """The lower bound that the length would give, after checking that the result gives none."""
    assert found.bayes_error_low is None and found.bayes_error_high is None
    chance = 1 - 1 / found.n_classes
    return chance * (1 - np.sqrt(max(0, 1 - found.boundary_length / chance)))


def test_figures_that_are_no_bounds_are_withheld():
    wide = gaussians(2000, 100, 0.1)
    assert withheld_bound(wide) > 0.1 and "too few for 100 features" in wide.bounds_caveat
    narrow = gaussians(10_000, 3, 0.1)
    assert narrow.bayes_error_low < 0.1 < narrow.bayes_error_high and narrow.bounds_caveat is None
    assert "cross edges are too few" in gaussians(4000, 3, 0.005).bounds_caveat


def test_a_narrow_direction_that_other_classes_lack_draws_a_caveat():
    y, points = np.arange(10_000) % 2, np.random.default_rng(0).standard_normal((10_000, 4)) * [1, 30, 30, 30]
    points[:, 0] -= 2 * ndtri(0.1) * y
    found = jw.measure_boundary(np.r_[points, np.roll(points, 1, 1) + 300], np.r_[y, y + 2])
    assert withheld_bound(found) > 0.1 and "one class spreads" in found.bounds_caveat


@pytest.mark.parametrize(
    ("rows", "scales", "truth"),
    [
        (4100, [0, 1, 1, 1], 0),
        (110, [1e-4, 1, 1, 1], 0.001),
        # The Bayes rule is a sphere, whose squared radius is d·log(1/s²)/(1/s² - 1).
        (8100, [0.3] * 8, (chi2.cdf(1.905, 8) + chi2.sf(1.905 / 0.09, 8)) / 2),
    ],
)
def test_a_flat_or_tight_class_within_a_wide_one_draws_a_caveat(rows, scales, truth):
    y = np.repeat([0, 1], [8100, rows])
    points = np.random.default_rng(0).standard_normal((len(y), len(scales))) * np.where(y[:, None], scales, 1)
    found = jw.measure_boundary(points, y)
    assert withheld_bound(found) > truth and "one class spreads" in found.bounds_caveat


def test_wide_noise_columns_draw_a_caveat_that_scaling_lifts():
    rng = np.random.default_rng(0)
    y, points = rng.integers(2, size=10_000), rng.standard_normal((10_000, 6)) * [1, 30, 30, 30, 30, 30]
    points[:, 0] -= 2 * ndtri(0.1) * y
    found = jw.measure_boundary(points, y)
    assert withheld_bound(found) > 0.3 and "times as widely as column 0" in found.bounds_caveat
    found = jw.measure_boundary(points, y, scale="standard")
    assert found.bayes_error_low < 0.1 < found.bayes_error_high and found.bounds_caveat is None
    # A reflection spreads the narrow direction evenly over the columns, where no scaling reaches it.
    normal = np.eye(6)[0] - 6**-0.5
    found = jw.measure_boundary(points - 2 * np.outer(points @ normal, normal) / (normal @ normal), y)
    assert withheld_bound(found) > 0.3 and "correlated features" in found.bounds_caveat


def test_a_category_among_wide_numbers_draws_a_caveat_that_scaling_lifts():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=8000)
    points = np.c_[30 * rng.standard_normal((8000, 2)), y ^ (rng.random(8000) < 0.1)]
    found = jw.measure_boundary(points, y, categorical=[2])
    assert withheld_bound(found) > 0.2 and "times as widely as column 2" in found.bounds_caveat
    found = jw.measure_boundary(points, y, categorical=[2], scale="standard")
    assert found.bayes_error_low < 0.1 < found.bayes_error_high and found.bounds_caveat is None


def test_many_combinations_of_categories_draw_a_caveat():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    points = np.c_[rng.standard_normal(4000) - 2 * ndtri(0.1) * y, rng.integers(40, size=(4000, 2))]
    found = jw.measure_boundary(points, y, categorical=[1, 2], scale="minmax")
    assert withheld_bound(found) > 0.12 and "combinations of categories" in found.bounds_caveat


@pytest.mark.parametrize("far_rows", [1, 800])
def test_far_rows_that_squeeze_a_scaled_feature_draw_a_caveat(far_rows):
    """Rows that hold a code for "unknown" are coin flips, so the Bayes error is at most 0.14."""
    rng = np.random.default_rng(0)
    y, points = rng.integers(2, size=8000), rng.standard_normal((8000, 4))
    points[:, 0] -= 2 * ndtri(0.1) * y
    points[:far_rows, 0] = 99_999
    found = jw.measure_boundary(points, y, scale="standard")
    assert withheld_bound(found) > 0.3 and "apart from outlying rows" in found.bounds_caveat


@pytest.mark.slow
@pytest.mark.parametrize(("error", "k", "d"), [(0.02, 2, 2), (0.2, 2, 5), (0.3, 4, 2)])
def test_the_bounds_cover_where_the_lower_one_is_attained(error, k, d, monkeypatch):
    """Far classes with labels flipped at one rate have that Bayes error, and it is the lower bound's limit."""
    monkeypatch.setattr("jaxwgks.boundary.bounds.caveat", lambda *_, **__: None)  # Few rows are enough here.
    n, runs, found = 600, 300, []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        clean = rng.integers(k, size=n)
        y = np.where(rng.random(n) < error, (clean + rng.integers(1, k, n)) % k, clean)
        found.append(jw.measure_boundary(rng.random((n, d)) + 2 * clean[:, None], y))
    misses = sum(not one.bayes_error_low <= error <= one.bayes_error_high for one in found)
    assert misses <= binom.ppf(0.9999, runs, 0.025)
    stated, seen = (
        np.mean([one.length_stderr for one in found]),
        np.std([one.boundary_length for one in found]),
    )
    assert stated == pytest.approx(seen, rel=4 / np.sqrt(2 * runs) + 0.05)
