"""Examples of every kind of tagged value, and seeded random ones."""

import argparse
import datetime as dt
import pathlib
import uuid
from decimal import Decimal
from zoneinfo import ZoneInfo

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import scipy.sparse as sp
from value_tasks import Inner, Point, Settings, Special

OSLO = ZoneInfo("Europe/Oslo")
HASHABLE = [
    dt.datetime(2024, 2, 29, 1, 2, 3, 4),
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=OSLO, fold=1),
    dt.datetime(2024, 3, 31, 2, 30, tzinfo=OSLO),
    dt.datetime(1, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=-5, minutes=-30))),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone.utc),
    dt.date(9999, 12, 31),
    dt.time(23, 59, 59, 1, dt.timezone.utc),
    dt.timedelta(days=-999999999, microseconds=1),
    pd.Timestamp("2024-10-27 00:30:00.000000001", tz="UTC").tz_convert(OSLO),
    pd.Timedelta(5, "ns"),
    pathlib.Path("a b/é.txt"),
    pathlib.Path("not-utf-8-\udcff"),
    pathlib.PureWindowsPath("C:/data"),
    Decimal("-0.10"),
    Decimal("1.000000000000000000000000000000000001E+400"),
    uuid.UUID(int=5),
    range(10**30, 0, -7),
    frozenset({1, (2, "a")}),
    Point(1.5, 2.0),
    (1, ("a", 2.5)),
    0.25,
    True,
    None,
    b"k",
    2**70,
]
EVERYDAY = [
    *HASHABLE,
    set(),
    set(HASHABLE),
    dict(zip(["text", 3, *HASHABLE], range(99), strict=False)),
    slice(None, 5, -1),
    argparse.Namespace(rate=0.1, out=pathlib.Path("x")),
    np.random.default_rng(3),
    np.random.Generator(np.random.Philox(4)),
    np.random.RandomState(5),
    Settings(name="a", inner=[Inner(), Special(site="http://localhost/", token="t")]),
    [pd.NA, pd.NaT, pd.Period("2024-01"), pd.Interval(0, 1.5)],
    [pd.Index(["a"], name="n"), pd.Series(["a", "a"]).unique(), pd.Categorical([1])],
]
RECORD = np.dtype([("id", "i1"), ("at", "M8[s]"), ("xy", ">f4", (2,)), ("tag", "U2")], align=True)
NPY_ARRAYS = [
    np.array([["a", "é😀"], ["", "long"]]),
    np.array([b"a\0b", b""]),
    np.array([], "U3"),
    np.array(["2024-01-01", "NaT"], "M8[D]"),
    np.arange(6).astype("m8[15us]").reshape(2, 3).T,
    np.array([(1, "2020-01-01", (1, 2), "ab")] * 2, RECORD),
]
DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3]], np.float32)
SPARSE = [
    getattr(sp, f"{layout}_{kind}")(DENSE)
    for layout in ("csr", "csc", "coo", "bsr", "dia")
    for kind in ("array", "matrix")
]
ARRAYS = [
    *NPY_ARRAYS,
    *SPARSE,
    sp.lil_array(DENSE),
    sp.dok_matrix(DENSE),
    sp.coo_array(DENSE[0]),
    sp.csr_array((0, 3)),
    np.datetime64("2024-01-01T01", "h"),
    np.timedelta64(3, "ns"),
    np.array([["a", None], [(1, 2), dt.date.min]], object),
    np.array(["a", "bc"], np.dtypes.StringDType()),
    np.rec.array([(1, "x")], [("n", "i4"), ("o", "O")]),
    np.ma.array([1, 2, 3], "i1", mask=[0, 1, 0]),
    np.ma.array(["a", "b"], mask=[1, 0], fill_value="?"),
    np.ma.array([[0.5]]),
    np.array([0.5, -2], ml_dtypes.float8_e4m3fn),
    np.array([[0.5]], ml_dtypes.float8_e5m2),
]


def pandas_columns():
    times = pd.date_range("2024-03-30", periods=4, tz=OSLO).insert(1, pd.NaT)
    words = ["a", None, "é😀", "", "a string that is too long for a view"]
    return {
        "f32": np.array([0.5, np.nan, -0.0, np.inf, 1], np.float32),
        "u64": np.array([0, 1, 2, 3, 2**64 - 1], np.uint64),
        "bool": np.array([True, False, True, True, False]),
        "complex": np.arange(5) * 1j,
        "str": pd.array(words, "str"),
        "python": pd.array(words, "string[python]"),
        "arrow": pd.array(words, "string[pyarrow]"),
        "object": pd.Series(words, dtype=object),
        "nan": pd.Series(["a", np.nan, "b", "c", "d"], dtype=object),
        "mixed": pd.Series([1, "a", None, Decimal(1), pd.NA], dtype=object),
        "lists": pd.Series([[1, 2], [], None, [3], [4, None]], dtype=object),
        "Int64": pd.array([2**62 + 1, None, 0, -1, 5], "Int64"),
        "Float32": pd.array([1, None, 0, -1, 5], "Float32"),
        "boolean": pd.array([True, None, False, True, True], "boolean"),
        "category": pd.Categorical(["b", None, "a", "b", "b"], ["z", "b", "a"], ordered=True),
        "cut": pd.cut([1, 5, 9, 20, 2], [0, 3, 10]),
        "naive": times.tz_localize(None).as_unit("ms"),
        "zoned": times,
        "offset": times.tz_convert("+05:30").as_unit("s"),
        "span": times - times[0],
        "period": times.tz_localize(None).to_period("M"),
        "sparse": pd.arrays.SparseArray([0, 0, 1, 0, 2]),
        "arrow_list": pd.array([[1], None, [], [2, 3], [4]], pd.ArrowDtype(pa.list_(pa.int8()))),
    }


def arrow_table():
    columns = {
        "text": pa.array(["a", None, "é", "", "a string that is too long for a view"]),
        "view": pa.array(["a", None, "é", "", "x" * 40], pa.string_view()),
        "int": pa.array([1, None, 3, 4, 2**60 + 1]),
        "flag": pa.array([True, None, False, True, True]),
        "coded": pa.array(["x", None, "y", "x", "x"]).dictionary_encode(),
        "lists": pa.array([[["a"], None], None, [], [[]], [["b", None]]]),
        "pairs": pa.array([[1, 2], None, [3, 4], [5, 6], [7, 8]], pa.list_(pa.float32(), 2)),
        "struct": pa.array([{"a": 1, "b": "x"}, None, {"a": None}, {"b": ""}, {"a": 2}]),
        "map": pa.array([[("k", 1)], None, [], [("a", None)], []], pa.map_(pa.utf8(), pa.int8())),
        "money": pa.array([Decimal("1.25"), None, 0, 1, -1], pa.decimal128(9, 2)),
        "day": pa.array([dt.date(2024, 1, 1), None, None, None, dt.date(1960, 1, 1)]),
        "zoned": pa.array([0, None, 1, 2, 3], pa.timestamp("ms", "Europe/Oslo")),
        "bytes": pa.array([b"\xff", None, b"", b"a", b"b"]),
        "null": pa.nulls(5),
    }
    return pa.table(columns, metadata={"origin": "test"})


def polars_table():
    return pl.from_arrow(arrow_table().drop_columns("map")).with_columns(
        level=pl.Series(["lo", "hi", None, "lo", "lo"], dtype=pl.Enum(["lo", "mid", "hi"]))
    )


def tables():
    frame = pd.DataFrame(pandas_columns())
    frame.attrs["unit"] = "m"
    square = np.arange(6.0).reshape(3, 2)
    levels = pd.MultiIndex.from_tuples([("a", 1), ("b", None), ("a", 2)], names=["k", None])
    return [
        frame,
        frame.iloc[1::2],
        frame.iloc[:0],
        frame.set_index(["category", "zoned"]),
        *(frame.set_index(name)[["f32"]] for name in ("str", "Int64", "cut", "period", "object")),
        pd.DataFrame(),
        pd.DataFrame(index=range(3)),
        pd.DataFrame(square),
        pd.DataFrame(square, pd.date_range("2024", periods=3, freq="W", name="t"), ["a", "a"]),
        pd.DataFrame(square.T, columns=levels),
        pd.DataFrame(square, levels, [dt.date(2020, 1, 1), 2.5]),
        pd.DataFrame(np.ones((2, 300))),
        frame["category"],
        pd.Series([1, 2], name=("a", 1)),
        pd.Series(["x"], ["row"]),
        arrow_table(),
        arrow_table().slice(1, 3),
        arrow_table().slice(0, 0),
        arrow_table().select([]),
        pa.concat_tables([arrow_table(), arrow_table().slice(3)]),
        arrow_table().to_batches()[0],
        polars_table(),
        polars_table().slice(2),
        polars_table().clear(),
        pl.concat([polars_table(), polars_table()], rechunk=False),
        polars_table()["level"],
    ]


def random_table(random):
    """Some rows and columns of an example, at an offset that rarely falls on a byte."""
    rows = [random.randrange(5) for _ in range(random.randrange(40))]
    first = random.randint(0, len(rows))
    kind = random.randrange(3)
    if kind == 0:
        frame = pd.DataFrame(pandas_columns()).iloc[rows].iloc[first:]
        return frame[random.sample(list(frame), 4)]
    if kind == 1:
        table = pa.concat_tables([arrow_table().slice(row, 1) for row in [0, *rows]])
        return table.select(random.sample(table.column_names, 4)).combine_chunks().slice(first)
    return polars_table()[rows or [0]].slice(first).select(random.sample(polars_table().columns, 4))


def random_value(random, depth=2):
    kind = random.randrange(7 if depth else 3)
    if kind < 3:
        return random_table(random) if kind == 0 else random.choice((EVERYDAY, ARRAYS)[kind - 1])
    items = [random_value(random, depth - 1) for _ in range(random.randrange(4))]
    keyed = dict(zip(random.sample(HASHABLE, len(items)), items, strict=True))
    return [items, tuple(items), keyed, argparse.Namespace(items=items)][kind - 3]
