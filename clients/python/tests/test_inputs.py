"""Every form of a table gives the result of its plain JSON form."""

import datetime
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

import motes
from support import MODEL, PARAMS, SEEN, Y, log_likelihood

PLAIN = [None if np.isnan(y) else y for y in Y.tolist()]
DAYS = [datetime.date(2024, 2, 25) + datetime.timedelta(day) for day in range(len(Y))]
PAIR = """
state x
obs a, b[2]
initial { x ~ normal(0, 1) }
transition { }
observation { a ~ normal(x, 1); b ~ normal([x, -x], 2) }
"""


def run(data, model=MODEL, **fields):
    return motes.filter(model, data, **{"params": PARAMS, "particles": 500, "seed": 1, **fields})


@pytest.mark.parametrize(
    "data",
    [
        Y,
        PLAIN,
        Y[:, None],
        np.ma.array(np.nan_to_num(Y, nan=99), mask=np.isnan(Y)),
        np.rec.fromarrays([Y, Y * 2], names="y,other"),
        pd.Series(Y, name="anything"),
        pd.DataFrame({"y": Y, "note": "text", "rate": np.inf, 3: object()}, index=range(50, 62)),
        pd.DataFrame({"y": pd.array(PLAIN, dtype="Float64")}),
        pd.DataFrame({"y": pd.Series(PLAIN, dtype=object).fillna(pd.NA)}),
        pl.Series(PLAIN),
        pl.DataFrame({"y": PLAIN, "note": ["text"] * len(Y)}),
        [{"y": y} for y in Y],
        "y\n" + "\n".join(map(str, Y)),
    ],
    ids=lambda data: type(data).__name__,
)
def test_values(data):
    assert run(data) == run({"y": PLAIN})


@pytest.mark.parametrize(
    "data",
    [
        {"time": DAYS, "y": Y},
        {"time": np.array(DAYS, dtype="datetime64[ns]"), "y": Y},
        pd.Series(Y, index=DAYS),
        pd.Series(Y, index=pd.period_range(DAYS[0], periods=len(Y))),
        pd.DataFrame({"y": Y}, index=pd.DatetimeIndex(DAYS, name="date")),
        pd.DataFrame({"y": Y}, index=pd.DatetimeIndex(DAYS, tz="UTC").tz_convert("Asia/Tokyo")),
        pd.DataFrame({"Time": pd.to_datetime(DAYS), "y": Y}, index=pd.date_range("1999-01-01", periods=len(Y))),
        pl.DataFrame({"time": DAYS, "y": PLAIN}),
        {"y": pd.Series(Y, index=pd.DatetimeIndex(DAYS)), "unused": list(range(len(Y)))},
        {"y": pd.Series(Y, index=pd.period_range(DAYS[0], periods=len(Y)))},
        {"time": DAYS, "y": pd.Series(Y, index=pd.date_range("1999-01-01", periods=len(Y)))},
        pd.DataFrame({"y": Y}, index=pd.MultiIndex.from_product([["north"], pd.DatetimeIndex(DAYS)])),
        xr.Dataset({"y": ("time", Y), "height": 3.0}, coords={"time": pd.DatetimeIndex(DAYS)}),
        xr.Dataset({"y": ("date", Y)}, coords={"depth": [1, 2], "date": pd.DatetimeIndex(DAYS)}),
        xr.Dataset({"y": ("sample", Y)}, coords={"time": ("sample", pd.DatetimeIndex(DAYS))}),
        xr.DataArray(Y[None], coords={"site": ["north"], "date": pd.DatetimeIndex(DAYS)}),
        xr.DataArray(Y, dims="sample", coords={"time": ("sample", pd.DatetimeIndex(DAYS))}),
        {"y": xr.DataArray(Y, coords={"date": pd.DatetimeIndex(DAYS)})},
    ],
    ids=lambda data: type(data).__name__,
)
def test_dates(data):
    result = run(data)
    assert result == run({"time": [str(day) for day in DAYS], "y": PLAIN})
    assert_array_equal(result.dates, np.array(DAYS, dtype="datetime64[D]"))
    assert_array_equal(result.to_pandas().index, pd.to_datetime(DAYS))


def test_times_of_day_and_a_date_as_a_field():
    hours = pd.date_range("2024-03-01 22:00", periods=len(Y), freq="h")
    result = run(pd.Series(Y, index=hours), t0=hours[0], time_step="row")
    assert_array_equal(result.to_pandas().index, hours)
    assert result.log_likelihood != run(pd.Series(Y, index=hours), time_step="row").log_likelihood


def test_timedelta_index_counts_in_days():
    series = pd.Series(Y, index=pd.to_timedelta(range(6, 78, 6), unit="h"))
    expected = run({"time": np.arange(1, 13) / 4, "y": Y})
    for data in (series, series.to_frame("y"), {"y": series}, xr.Dataset({"y": series})):
        assert run(data) == expected
    assert run(series[SEEN], t0=datetime.timedelta(0), time_step=pd.Timedelta(hours=6)) == expected


def test_series_with_different_indexes_are_joined():
    days = pd.DatetimeIndex(DAYS[:4])
    first = pd.Series([0.1, 0.2, 0.3], index=days[[0, 1, 3]])
    second = pd.DataFrame([[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]], index=days[1:])
    joined = {"time": DAYS[:4], "a": [0.1, 0.2, None, 0.3], "b": [None, [1, 2], [3, 4], [5, 6]]}
    assert run({"a": first, "b": second}, PAIR, params=None) == run(joined, PAIR, params=None)
    for other, cause in [
        (second.to_numpy(), "`b` has no index"),
        (second.iloc[[0, 0, 1]], "`b` repeats"),
        (second.tz_localize("UTC"), "types differ"),
    ]:
        with pytest.raises(motes.DataError, match=cause):
            run({"a": first, "b": other, "unused": first[1:]}, PAIR, params=None)


def test_dataset_rows_follow_the_time_dimension():
    values = np.array([[1.0, 2.0], [3.0, 4.0]])
    dataset = xr.Dataset({"a": ("time", [0.1, 0.2]), "b": (("sensor", "time"), values)}, coords={"time": [5, 7]})
    expected = run({"time": [5, 7], "a": [0.1, 0.2], "b": values.T}, PAIR, params=None)
    assert run(dataset, PAIR, params=None) == expected


def test_dated_series_give_inputs_their_own_grids():
    model = "input rate: step; input base; state x; initial { x = 0 }; transition { ode(1) { x' = rate + base } }"
    rate = pd.Series([1, 5], index=pd.to_datetime(["2024-01-01 00:00", "2024-01-02 12:00"]))
    base = pd.Series([0, 8], index=pd.to_datetime(["2024-01-01", "2024-01-05"]))
    result = motes.simulate(model, inputs={"rate": rate, "base": base}, t0=rate.index[0], steps=3)
    assert result.simulated["x"][0] == pytest.approx([1 + 1, 4 + 4, 9 + 9])


@pytest.mark.parametrize(
    ("index", "time_step"),
    [
        (pd.period_range("2023-02", periods=14, freq="M").to_timestamp(), "month"),
        (pd.date_range("2023-02-28", periods=14, freq="ME"), "month"),
        (pd.date_range("2020-06-30", periods=14, freq="QE"), "quarter"),
        (pd.date_range("2001-01-01", periods=14, freq="YS"), "year"),
    ],
)
def test_calendar_time_step_fills_and_continues_an_index(index, time_step):
    series = pd.Series(Y, index=index[:12])[SEEN]
    result = motes.forecast(MODEL, series, params=PARAMS, method="kalman", time_step=time_step, horizon=2)
    assert result.log_likelihood == pytest.approx(log_likelihood(**PARAMS))
    assert_array_equal(result.to_pandas().index, index[12:])


def test_calendar_time_step_allows_daylight_saving():
    series = pd.Series(Y, index=pd.date_range("2023-01-01", periods=12, freq="MS", tz="Europe/London"))[SEEN]
    result = motes.likelihood(MODEL, series, params=PARAMS, method="kalman", time_step="month")
    assert result.log_likelihood == pytest.approx(log_likelihood(**PARAMS))


def test_a_named_index_is_a_column():
    frame = pd.DataFrame({"level": Y}, index=pd.Index(range(1990, 2002), name="year"))
    names = {"time": "year", "y": "level"}
    assert_array_equal(run(frame, columns=names).time, frame.index)
    assert run(frame["level"], columns=names) == run(frame, columns=names)


def test_an_array_has_the_observations_in_the_order_of_the_model():
    rows = np.arange(12).reshape(4, 3) / 10
    expected = run({"a": rows[:, 0], "b[0]": rows[:, 1], "b[1]": rows[:, 2]}, PAIR, params=None)
    assert run(rows, PAIR, params=None) == expected
    assert run(pl.DataFrame({"a": rows[:, 0], "b": rows[:, 1:].tolist()}), PAIR, params=None) == expected
    with pytest.raises(motes.DataError, match=r"shape \(3, 4\).*'a', 'b\[0\]', 'b\[1\]'"):
        run(rows.T, PAIR, params=None)


def test_files(tmp_path):
    frame, expected = pd.DataFrame({"time": range(1, 13), "y": Y, "note": "café"}), run({"y": PLAIN})
    frame.to_csv(tmp_path / "windows.csv", sep=";", decimal=",", encoding="cp1252")
    frame.to_csv(tmp_path / "wide.txt", sep="\t", encoding="utf-16")
    frame[["y"]].to_csv(tmp_path / "ascii.csv")
    (tmp_path / "columns.json").write_text(json.dumps({"y": Y.tolist()}))
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        frame[["note"]].to_excel(book, sheet_name="notes")
        frame.to_excel(book, sheet_name="readings")
    frame.to_csv(tmp_path / "table.csv.gz")
    frame.to_json(tmp_path / "records.json", orient="records")
    frame.to_json(tmp_path / "records.jsonl", orient="records", lines=True)
    pl.DataFrame({"y": PLAIN}).write_parquet(tmp_path / "frame.parquet")
    names = [path.name for path in tmp_path.iterdir()]
    model = tmp_path / "model.ssm"
    model.write_text(MODEL)
    for name in names:
        assert run(tmp_path / name, model) == run(str(tmp_path / name), str(model)) == expected, name


def test_a_saved_fit_gives_its_draws(tmp_path):
    fit = motes.fit(MODEL, Y, parameter_particles=400, seed=1)
    (tmp_path / "fit.json").write_text(json.dumps(fit.json))
    assert run(Y, params=None, parameter_draws=tmp_path / "fit.json") == run(Y, params=None, parameter_draws=fit)


def test_numpy_and_pandas_values_in_fields():
    assert run(Y, params=pd.Series(PARAMS), particles=np.int64(500), predicted=np.True_) == run(Y, predicted=True)


@pytest.mark.parametrize(
    ("fields", "kind", "cause"),
    [
        ({"data": [0.5, np.inf]}, motes.DataError, "inf"),
        ({"data": 3}, motes.DataError, "type is int"),
        ({"data": pl.LazyFrame({"y": [1]})}, motes.DataError, "collect"),
        ({"data": "absent.csv"}, FileNotFoundError, "absent.csv"),
        ({"model": "absent.ssm"}, FileNotFoundError, "absent.ssm"),
        ({"parameter_draws": np.zeros((3, 2))}, motes.DataError, "`parameter_draws` must be a frame"),
        ({"task": "fit"}, TypeError, "`task`"),
    ],
)
def test_what_is_refused(fields, kind, cause):
    with pytest.raises(kind, match=cause):
        run(**{"data": Y, **fields})
