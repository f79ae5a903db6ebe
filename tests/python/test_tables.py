"""Tables of pandas, pyarrow and Polars, in calls, in files, in C++ and from the command."""

import codecs
import json
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import value_tasks as tasks
from same import assert_same
from sample_values import arrow_table, tables
from support import CALLSIGN, python, run, write

import callsign
from callsign import _table_files
from callsign._lowering import lower

MODULE = """
    #include <callsign/module.hpp>
    #include <callsign/table.hpp>

    CALLSIGN_MODULE(registry) {
      registry.add("native.label(sales: table[city: str?, amount: f64]) -> table",
                   [](callsign::Table sales) {
        std::vector<std::string> labels;
        const auto amounts = sales.column("amount").values<double>();
        for (callsign::Index row = 0; row < sales.rows(); ++row) {
          labels.emplace_back(sales.column("city").text(row)) += amounts(row) > 1 ? "+" : "-";
        }
        sales.set("label", labels);
        return sales;
      });
    }
"""


@pytest.fixture(scope="module")
def values(tmp_path_factory):
    native = write(tmp_path_factory.mktemp("native") / "native.cpp", MODULE)
    with callsign.Cluster.local([tasks.__file__, native], cpus=1) as opened:
        yield opened


def sales():
    cities = pd.Categorical(["Oslo", None])
    return pd.DataFrame({"city": cities, "amount": [0.5, 2.0]}, pd.Index([7, 9], name="id"))


@pytest.mark.parametrize("table", tables(), ids=lambda table: type(table).__name__)
def test_a_table_travels_exactly(values, table, tmp_path):
    assert_same(values.submit(tasks.echo, table).result(), table)
    assert_same(
        values.options(retry_exceptions=True)
        .submit(tasks.through_checkpoint, {"t": table})
        .result(),
        {"t": table},
    )
    callsign.save(tmp_path / "saved", table)
    assert_same(callsign.load(tmp_path / "saved"), table)


def test_a_frame_that_arrives_can_be_changed_without_changing_another(values):
    frame = pd.DataFrame({"x": np.arange(100_000.0), "s": "a"})
    stored = values.put(frame)
    first = values.submit(tasks.echo, stored).result()
    first.loc[0] = [-1.0, "b"]
    assert first.iloc[0].tolist() == [-1.0, "b"]
    assert_same(values.submit(tasks.echo, stored).result(), frame)


def test_a_table_arrives_as_its_annotated_kind(values):
    frame = sales().assign(amount=[np.nan, 2.0], tags=[["a"], []])
    rows = {"city": ["Oslo", None], "amount": [None, 2.0], "tags": [["a"], []], "id": [7, 9]}
    assert values.submit(tasks.with_pyarrow, frame).result().to_pydict() == rows
    assert values.submit(tasks.with_polars, frame).result().to_dict(as_series=False) == rows
    for table in (arrow_table(), pl.from_arrow(arrow_table().drop_columns("map"))):
        found = values.submit(tasks.with_pandas, table).result()
        assert found["int"].dtype == "Int64" and found["int"][4] == 2**60 + 1
        assert found["coded"].dtype == "category" and found["text"].isna().tolist()[:2] == [0, 1]
        assert str(found["zoned"].dt.tz) == "Europe/Oslo" and found["struct"][0]["b"] == "x"
    assert_same(
        values.submit(tasks.with_series, pa.table({"a": [1]})).result(), pd.Series([1], name="a")
    )
    with pytest.raises(callsign.SignatureMismatch, match="a table of 2 columns"):
        values.submit(tasks.with_series, sales()).result()


@pytest.mark.parametrize("function", [tasks.with_pyarrow, tasks.with_polars])
def test_what_only_pandas_has_is_converted_or_refused(values, function):
    frame = pd.DataFrame({"id": [1, 2], "x": pd.Series([2.5, 1], dtype=object)})
    frame["day"] = pd.to_datetime(["2024-01-01", None]).date
    found = pa.table(values.submit(function, frame.set_index("id", drop=False)).result())
    assert found.to_pydict() == {"id": [1, 2], "x": [2.5, 1], "day": [frame["day"][0], None]}
    for column in (pd.period_range("2024", periods=2, freq="M"), [1, "a"]):
        with pytest.raises(callsign.SignatureMismatch, match="values of column odd"):
            values.submit(function, frame.assign(odd=column)).result()


def test_a_parquet_file_keeps_the_index_that_pandas_gave_it(tmp_path, monkeypatch):
    frame = pd.DataFrame({"id": [1, 2, 3], "x": [0.5, 1, 2]}).set_index("id")
    frame.to_parquet(tmp_path / "a.parquet")
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "a.parquet"), str(tmp_path / "b"), "{}"])
    _table_files.main()
    pd.testing.assert_frame_equal(callsign.load(tmp_path / "b"), frame)


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("a.tsv", "a, b\tc\nx, y\t2\n", {"a, b": ["x, y"], "c": [2]}),
        ("a.csv", "p;q\n1.234;1,5\n", {"p": ["1.234"], "q": [1.5]}),
        ("a.csv", f"p,q\n+4712,{10**19}\n", {"p": ["+4712"], "q": [str(10**19)]}),
    ],
)
def test_a_cell_that_may_not_be_a_number_stays_text(name, text, expected, tmp_path):
    (tmp_path / name).write_text(text)
    assert _table_files.read(tmp_path / name, {}).to_pydict() == expected


def test_named_columns_are_checked_before_the_call(values):
    assert values.submit(tasks.total, sales().assign(extra=1)).result() == 2.5
    for table, problem in (
        (sales().rename(columns={"amount": "amounts"}), "no column amount"),
        (sales().astype({"amount": "float32"}), "column amount holds f32, not f64"),
        (pa.table({"city": ["a", "b"], "amount": [1.0, None]}), "no value in row 1"),
        ({"amount": [1.0]}, "expected table"),
    ):
        with pytest.raises(callsign.SignatureMismatch, match=problem):
            values.submit(tasks.total, table)


def test_cpp_reads_and_returns_columns(values):
    found = values.submit("native.label", sales()).result()
    pd.testing.assert_frame_equal(
        found, sales().assign(label=["Oslo-", "+"]), check_column_type=False
    )
    table = pl.DataFrame({"city": ["Rome"], "amount": [3.0]})
    assert_same(
        values.submit("native.label", table).result(), table.with_columns(label=pl.lit("Rome+"))
    )


def test_a_sweep_takes_a_table_and_stores_one(values, tmp_path):
    settings = {
        "method": "grid",
        "inputs": {"table": sales()},
        "parameters": {"n": {"values": [1]}},
    }
    study = values.sweep(settings, tmp_path / "study", function=tasks.head)
    assert_same(callsign.Study.open(study.path).trials[0].result, sales().head(1))


def test_pandas_needs_no_pyarrow(tmp_path):
    callsign.save(tmp_path / "saved", sales().assign(name=["a", None]))
    script = (
        "import sys; sys.modules['pyarrow'] = None\nimport callsign\n"
        "callsign.save('again', callsign.load('saved')); print(callsign.load('again').shape)"
    )
    done = python("-c", script, cwd=tmp_path)
    assert done.stdout == "(2, 3)\n", done.stderr


@pytest.mark.parametrize(
    ("name", "change", "problem"),
    [
        ("text", {"offsets": np.array([0, 9, 1, 3, 3, 39], np.int32)}, "offsets"),
        ("text", {"values": np.full(39, 0xFF, np.uint8)}, "not UTF-8"),
        ("coded", {"values": np.array([0, 0, 2, 0, 0], np.int32)}, "code is out of range"),
        ("int", {"length": 6}, "wrong dtype or length"),
        ("bytes", {"metadata": [b"ARROW:extension:name", b"arrow.py_extension_type"]}, "pickles"),
    ],
)
def test_a_damaged_table_is_refused(values, name, change, problem):
    tagged = lower(arrow_table().select([name]), False, False, False)
    tagged["data"]["columns"][0].update(change)
    with pytest.raises(callsign.NotData, match=problem):
        values.submit(tasks.echo, tagged).result()


def call(*words):
    return run([CALLSIGN, "call", *words, "--module", tasks.__file__, "--python", sys.executable])


def test_the_command_reads_parquet_and_csv(tmp_path):
    sales().to_parquet(tmp_path / "sales.parquet")
    (tmp_path / "sales.csv").write_text("city,amount\n007,1\n,2\n")
    (tmp_path / "ragged.csv").write_text("city,amount\nOslo,1,2\n")
    assert json.loads(call("value_tasks.total", f"@{tmp_path}/sales.parquet").stdout) == 2.5
    assert json.loads(call("value_tasks.total", f"table=@{tmp_path}/sales.csv").stdout) == 3.0
    assert (
        "Expected 2 columns, got 3" in call("value_tasks.total", f"@{tmp_path}/ragged.csv").stderr
    )


CLEAN = 'zip,name,rate\n00501,NA,0.5\n10001,"é, ""b""",\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode(),
        codecs.BOM_UTF8 + CLEAN.replace("\n", "\r\n").encode() + b"\r\n",
        CLEAN.encode("utf-16"),
        CLEAN.rstrip().encode(),
        CLEAN.replace("0.5\n", "0.5\n,,\n  \n").encode(),
        'sep=;\nzip;name;rate\n00501;NA;0,5\n10001;"é, ""b""";\n'.encode(),
        'zip\tname\trate\t\n00501\tNA\t0.5\t\n10001\t"é, ""b"""\tNA\t\n'.encode(),
    ],
)
def test_a_csv_file_reads_the_same_however_it_was_saved(data, tmp_path):
    (tmp_path / "a.csv").write_bytes(data)
    expected = {"zip": ["00501", "10001"], "name": ["NA", 'é, "b"'], "rate": [0.5, None]}
    assert _table_files.read(tmp_path / "a.csv", {}).to_pydict() == expected


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"", "empty"),
        (b"Report,,\na,b,c\n1,2,3\n", "column 2 has no name"),
        (b"a,a\n1,2\n", "two columns are named a"),
        (b"a\nx\ncaf\xe9\n", "line 3 is not UTF-8"),
        (b"n\n1.5\n", "column n doesn't hold i64"),
    ],
)
def test_an_unclear_csv_file_is_refused(data, problem, tmp_path):
    (tmp_path / "a.csv").write_bytes(data)
    with pytest.raises(ValueError, match=problem):
        _table_files.read(tmp_path / "a.csv", {"n": "i64"})
