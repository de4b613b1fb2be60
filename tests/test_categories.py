"""Categories and gaps, from the file to the count, against SciPy's tree on the distances as defined."""

import warnings

import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import minimum_spanning_tree

import jaxwgks as jw
from jaxwgks.boundary import scaling
from jaxwgks.boundary.doubts import table_doubts

N = 120


def table(seed=0, gaps=False):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "height": rng.normal(size=N),
            "girth": rng.normal(size=N),
            "soil": rng.choice(["clay", "loam", "sand", "peat"], N),
            "shaded": rng.choice(["yes", "no"], N),
            "zone": rng.choice([1, 2, 9], N),
        }
    )
    if gaps:
        frame.loc[rng.random(N) < 0.2, "height"] = np.nan
        frame.loc[rng.random(N) < 0.2, "soil"] = None
    return frame, rng.choice(["ash", "elm"], N)


def cross_edges(frame, y, categorical, scale=None):
    squares = np.zeros((N, N))
    for name, column in frame.items():
        if name in categorical:
            values = np.where(column.isna(), "gap", column.to_numpy(object))
            squares += values[:, None] != values
        else:
            values = column.fillna(column.mean()).to_numpy(float)
            values = values / {None: 1, "minmax": np.ptp(values), "standard": values.std()}[scale]
            squares += np.square(values[:, None] - values)
    first, second = minimum_spanning_tree(np.sqrt(squares)).nonzero()
    return int((y[first] != y[second]).sum())


@pytest.mark.parametrize("scale", [None, "minmax", "standard"])
@pytest.mark.parametrize("seed", range(4))
def test_a_mismatch_adds_one_and_a_gap_takes_the_mean(seed, scale):
    frame, y = table(seed, gaps=True)
    truth = cross_edges(frame, y, {"soil", "shaded", "zone"}, scale)
    for X, options in [
        (frame, {"categorical": "zone"}),
        (frame.astype({"zone": "category"}).convert_dtypes(), {}),
        (frame.to_numpy(), {"categorical": [4]}),
        (frame.to_numpy().tolist(), {"categorical": [4]}),
    ]:
        found = jw.measure_boundary(X, y, scale=scale, missing="mean", **options)
        assert (found.cross_edges, found.n_features) == (truth, 5)


def test_a_masked_cell_is_a_gap():
    frame, y = table(gaps=True)
    frame = frame[["height", "girth"]]
    masked = np.ma.array(frame.fillna(99).to_numpy(), mask=frame.isna().to_numpy())
    assert jw.measure_boundary(masked, y, missing="mean").cross_edges == cross_edges(frame, y, ())


def test_refusals_of_arrays():
    frame, y = table(gaps=True)
    for X, options, cause in [
        (frame, {}, "column 'height'.*missing=\"mean\""),
        (frame.drop(columns="height"), {}, "column 'soil'.*missing=\"mean\""),
        (frame.assign(girth=np.inf), {"missing": "mean"}, "infinite value at row 0.*'girth'"),
        (frame, {"missing": "median"}, "one of error, mean"),
        (frame, {"categorical": "Zone"}, "by name, or by index from 0 to 4"),
        (
            frame.assign(a=["x", *range(1, N)], b=[*range(1, N), "y"]),
            {},
            "'a' of X holds 'x'.*'b' of X holds 'y'",
        ),
    ]:
        with pytest.raises(ValueError, match=cause):
            jw.measure_boundary(X, y, **options)


@pytest.mark.parametrize("header", [True, False])
def test_a_file_with_categories_and_gaps(cli, header):
    frame, y = table(gaps=True)
    frame.assign(kind=y).to_csv("a.csv", index=False, header=header, na_rep="?")
    cli.refuses("boundary measure a.csv", "--missing mean")
    found = cli.json("boundary measure a.csv --missing mean --categorical 5")
    truth = cross_edges(frame, y, {"soil", "shaded", "zone"})
    assert (found["cross_edges"], found["n_samples"]) == (truth, N)
    assert found["categorical"] == (["soil", "shaded", "zone"] if header else ["3", "4", "5"])
    twin = cli.json("boundary twin a.csv --missing mean --categorical 5 --scale none --out b.csv")
    assert twin["cross_edges"] == truth
    for missing in ("keep", "mean"):
        data = jw.read_dataset("a.csv", missing=missing, categorical=5)
        for X in (data.X, data.to_frame()):
            assert jw.measure_boundary(X, data.y, missing="mean").cross_edges == truth
    assert jw.measure_boundary(data.X, data.y).cross_edges == truth


def test_declared_numbers_keep_their_float_x_and_are_measured_as_categories(cli):
    frame, y = table()
    frame = frame[["height", "zone"]]
    head = "@relation r\n@attribute height real\n@attribute zone {1,2,9}\n@attribute kind {ash,elm}\n@data\n"
    with open("a.arff", "w") as file:
        file.write(head + frame.assign(kind=y).to_csv(index=False, header=False))
    truth = cross_edges(frame, y, {"zone"}, "minmax")
    assert truth != cross_edges(frame, y, (), "minmax")
    assert cli.json("boundary measure a.arff --scale minmax")["cross_edges"] == truth
    with pytest.warns(jw.AccuracyWarning, match="declares 'zone' nominal.*data.categorical"):
        data = jw.read_dataset("a.arff")
    assert data.X.dtype == float and np.array_equal(data.X, frame) and data.categorical == [1]


def test_the_frame_has_the_dtypes_and_the_gaps(tmp_path):
    frame = pd.DataFrame(
        {
            "real": [0.5, np.nan, 2.0, 1.0],
            "whole": [3, 1, 4, 1],
            "count": pd.array([1, None, 2, 2], "Int64"),
            "flag": [True, False, True, True],
            "asked": pd.array([None, True, False, True], "boolean"),
            "soil": pd.Categorical(["clay", None, "sand", "clay"]),
        }
    )
    frame.assign(kind=list("abab")).to_csv(tmp_path / "a.csv", index=False)
    pd.testing.assert_frame_equal(jw.read_dataset(tmp_path / "a.csv", missing="keep").to_frame(), frame)


def test_a_row_without_a_label_is_never_filled_in(tmp_path):
    (path := tmp_path / "a.csv").write_text("a,b,kind\n1,,u\n2,5,\n4,7,v\n7,9,v\n")
    with pytest.raises(ValueError, match="line 3, column 'kind' is missing"):
        jw.read_dataset(path, missing="mean")
    with pytest.warns(jw.AccuracyWarning, match="dropped 1 rows"):
        assert jw.read_dataset(path, missing="mean", drop_missing=True).X.tolist() == [[1, 8], [4, 7], [7, 9]]


@pytest.mark.parametrize("header", [True, False])
def test_a_table_of_text_alone_keeps_every_row(tmp_path, header):
    frame, y = table()
    frame = frame[["soil", "shaded"]].assign(kind=y)
    frame.iloc[0, 1] = None
    frame.to_csv(tmp_path / "a.csv", index=False, header=header)
    data = jw.read_dataset(tmp_path / "a.csv", missing="keep")
    assert data.y.tolist() == y.tolist() and data.X[:, 0].tolist() == frame["soil"].tolist()


def test_text_among_numbers_is_named_in_one_run_and_unique_text_is_left_out(tmp_path):
    frame, y = table()
    frame = frame.assign(name=[f"tree {i}" for i in range(N)], kind=y)
    frame.to_csv(path := tmp_path / "a.csv", index=False)
    with pytest.warns(jw.AccuracyWarning, match="left out column 'name', as its text is nearly unique"):
        assert jw.read_dataset(path).left_out == ["name"]
    assert jw.read_dataset(path, keep="name").categorical == [2, 3, 5]
    frame = frame.astype(object).assign(share=[f"${i % 5}" for i in range(N)])
    frame.loc[7, "girth"], frame.loc[9, "zone"], frame.loc[30:, "height"] = "thin", "east", "none"
    frame.to_csv(path, index=False)
    with pytest.raises(ValueError, match=r"'height'.*'thin' in line 9.*'east' in line 11.*'\$0' in line 2"):
        jw.read_dataset(path, label="kind")


def test_a_category_whose_words_come_late(tmp_path):
    values = ["01"] * 40_000 + ["01", "x", "y", "x"] * 30_000
    (path := tmp_path / "a.csv").write_text(
        "a,kind\n" + "".join(f"{v},{i % 2}\n" for i, v in enumerate(values))
    )
    assert jw.read_dataset(path).X[:, 0].tolist() == values


def test_leaks_and_ids_are_found_among_categories_and_gaps():
    frame, y = table(gaps=True)
    assert table_doubts(frame, y) == []
    found = table_doubts(frame.assign(copy=np.char.upper(y), name=[f"t{i}" for i in range(N)]), y)
    assert len(found) == 2 and "'name' has 120 categories" in found[0] and "'copy' alone gives" in found[1]


@pytest.mark.parametrize(
    "spelling", ["${}", "{},5", "{} kg", "{}kg", "{} days", "{}°C", "{} °F", "₹{}", "USD {}", "{} EUR"]
)
def test_text_that_stands_for_numbers_is_never_a_category_unasked(spelling, tmp_path):
    frame, y = table()
    frame["zone"] = frame.zone.map(spelling.format)
    with pytest.raises(ValueError, match=r"column 'zone'.*categorical="):
        jw.measure_boundary(frame, y)
    truth = cross_edges(frame, y, {"soil", "shaded", "zone"})
    assert jw.measure_boundary(frame, y, categorical="zone").cross_edges == truth
    if spelling != "{},5":  # A file's reader knows decimal commas.
        frame.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
        with pytest.raises(ValueError, match="column 'zone' is not a number"):
            jw.read_dataset(tmp_path / "a.csv")


@pytest.mark.parametrize("spelling", ["{}th", "{}0-99", "{} doors", "{}b", "A{}"])
def test_names_with_digits_are_categories(spelling, tmp_path):
    frame, y = table()
    frame["zone"] = frame.zone.map(spelling.format)
    frame.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    assert jw.read_dataset(tmp_path / "a.csv").categorical == [2, 3, 4]
    assert jw.measure_boundary(frame, y).cross_edges == cross_edges(frame, y, {"soil", "shaded", "zone"})


def test_measurements_mostly_below_a_limit_are_no_categories():
    frame, y = table()
    with pytest.raises(ValueError, match=r"'girth' of X holds '<0\.5'"):
        jw.measure_boundary(frame.assign(girth=frame.girth.astype(str).where(frame.girth > 0.5, "<0.5")), y)


def test_a_number_that_names_one_column_and_indexes_another_is_refused():
    frame, y = table()
    with pytest.raises(ValueError, match="named 4 or the one at that index"):
        jw.measure_boundary(frame.set_axis(range(1, 6), axis=1), y, categorical=[4])
    found = jw.measure_boundary(frame.set_axis(range(5), axis=1), y, categorical=[4])
    assert found.cross_edges == cross_edges(frame, y, {"soil", "shaded", "zone"})


@pytest.mark.parametrize("start", [pd.Timestamp("2020-01-01"), pd.Timestamp(0, tz="CET"), pd.Timedelta(0)])
def test_times_count_in_days(start):
    frame, y = table()
    timed = frame.assign(zone=start + pd.to_timedelta(frame.zone, unit="D"))
    for X in (timed, timed.to_numpy()):
        assert jw.measure_boundary(X, y).cross_edges == cross_edges(frame, y, {"soil", "shaded"})


@pytest.mark.parametrize("scale", [None, "minmax"])
def test_categories_kept_as_codes_give_the_same_trees(scale, monkeypatch):
    frame, y = table()
    frame = frame.assign(
        shop=np.random.default_rng(0).integers(40, size=N).astype(str), girth=frame.girth * 99
    )
    categories = {"soil", "shaded", "zone", "shop"}

    def results():
        found = []
        for X in (frame, frame.assign(height=frame.height.round(), girth=0), frame[["zone", "shop"]]):
            with warnings.catch_warnings(record=True, action="always") as caught:
                one = jw.measure_boundary(X, y, scale=scale, categorical=["zone", "shop"], ties="fewest")
            # Where ties allow several trees, the fewest and the most cross edges are still those of the data.
            found.append(
                (
                    one.cross_edges,
                    one.max_cross_edges,
                    one.bounds_caveat,
                    [str(w.message)[:70] for w in caught],
                )
            )
        return found

    as_corners = results()
    monkeypatch.setattr(scaling.as_points, "__defaults__", (0,))
    monkeypatch.delattr("jaxwgks.boundary.tree.Forest")
    assert results() == as_corners and as_corners[0][0] == cross_edges(frame, y, categories, scale)
    assert as_corners[1][0] < as_corners[1][1]


def test_a_declared_category_of_few_values_is_no_id(tmp_path):
    frame, y = table()
    frame.astype({"zone": "category"}).rename(columns={"zone": "zone_id"}).assign(y=y).to_parquet(
        tmp_path / "a.parquet"
    )
    assert jw.read_dataset(tmp_path / "a.parquet").categorical == [2, 3, 4]


@pytest.mark.filterwarnings("ignore::jaxwgks.AccuracyWarning")
def test_both_ways_of_growing_a_tree_break_ties_alike(monkeypatch):
    rng = np.random.default_rng(0)
    X = np.unique(rng.integers([9, 5, 2, 2], size=(N, 4)), axis=0) * [0.1, 1, 1, 1]
    y = rng.integers(3, size=len(X))
    by_forest = [jw.measure_boundary(X, y, categorical=[2, 3], seed=seed) for seed in range(3)]
    monkeypatch.setattr(scaling.as_points, "__defaults__", (-1,))
    monkeypatch.delattr("jaxwgks.boundary.tree.Forest")
    assert [jw.measure_boundary(X, y, categorical=[2, 3], seed=seed) for seed in range(3)] == by_forest
    assert len({found.n1 for found in by_forest}) > 1
