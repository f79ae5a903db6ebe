"""Reads a Parquet or CSV file with pyarrow. The command runs `main` for `@file.csv`."""

import codecs
import csv
import functools
import importlib.util
import io
import json
import re
import sys
from pathlib import Path
from typing import Any

from ._files import save
from ._tables import lower
from ._tagged import library

# pyarrow's names for the types of a signature, where they differ.
_ALIASES = {"str": "string", "bytes": "binary", "date": "date32", "time": "time64[us]"} | {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in (("i", "int"), ("u", "uint"), ("f", "float"))
    for bits in (8, 16, 32, 64)
}
_NULLS = ["", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None"]
# As a number, a postal code would lose its zeros, a phone number its +, and a long id its end.
_NOT_A_NUMBER = r"^\s*(-?0[0-9xX]|\+\d+\s*$|-?\d{19,}\s*$)"


def main() -> None:
    """The arguments are the file, the file to write, and the declared column types as JSON."""
    path, converted, declared = sys.argv[1:]
    try:
        found = read(Path(path), json.loads(declared))
        # Only pandas can make its index from what it wrote in a Parquet file.
        is_pandas = found.schema.pandas_metadata and importlib.util.find_spec("pandas")
        table = lower(found.to_pandas(), "pandas") if is_pandas else lower(found, "pyarrow")
        # No library sent it, so the receiver uses the one that it prefers.
        del table["data"]["kind"]
        save(converted, table, checksum=False, durable=False)
    except Exception as error:
        sys.exit(" ".join(str(error).split())[:1000])


def read(path: Path, declared: dict[str, str]) -> Any:
    library("pyarrow")
    if path.suffix.lower() in (".csv", ".tsv"):
        separators = "\t" if path.suffix.lower() == ".tsv" else ",;\t|"
        return _read_csv(_utf8(path.read_bytes()), separators, declared)
    from pyarrow import parquet

    return parquet.ParquetFile(path).read()


def _utf8(data: bytes) -> bytes:
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("it is not text; save the file as UTF-8")
    return (text.lstrip("\r\n").rstrip("\r\n\x1a") + "\n").encode()


def _header(data: bytes, separators: str) -> tuple[str, list[str], bytes]:
    """Returns the separator, the columns' names, and the data without Excel's `sep=` line."""
    stated = re.match(rb"sep=(.)\r?\n", data)
    data = data[stated.end() :] if stated else data
    start = data[: 1 << 20].decode(errors="ignore")
    splits = {
        each: next(
            csv.reader(io.StringIO(start, newline=""), delimiter=each, skipinitialspace=True)
        )
        for each in (stated[1].decode() if stated else separators)
    }
    separator = max(splits, key=lambda each: len(splits[each]))
    names = [name.strip() for name in splits[separator]]
    if not any(names):
        raise ValueError("it is empty; its first line must name the columns")
    if repeated := [name for at, name in enumerate(names) if name and name in names[:at]]:
        raise ValueError(f"two columns are named {repeated[0]}")
    return separator, names, data


def _read_csv(data: bytes, separators: str, declared: dict[str, str]) -> Any:
    import pyarrow
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    separator, names, data = _header(data, separators)
    keys = [str(at) for at in range(len(names))]

    def parse(**options: Any) -> Any:
        return arrow_csv.read_csv(
            pyarrow.BufferReader(data),
            arrow_csv.ReadOptions(column_names=keys, skip_rows_after_names=1, use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
            ),
            arrow_csv.ConvertOptions(**options),
        )

    # An empty cell is null. "NA" is null among numbers, but is text among text.
    as_text = {
        "null_values": [""],
        "strings_can_be_null": True,
        "quoted_strings_can_be_null": False,
    }
    texts = parse(column_types=dict.fromkeys(keys, "string"), **as_text)
    # Where commas don't separate cells, they may be decimal points.
    has_commas = separator == ";" and any(
        _has(each, r"^\s*-?\d+,\d+\s*$") for each in texts.columns
    )
    guessed = parse(null_values=_NULLS, decimal_point="," if has_commas else ".")
    is_spaced = len(names) > 1 and f"{separator} {names[1]}".encode() in data[: 1 << 16]
    columns = []
    for at, (name, text) in enumerate(zip(names, texts.columns, strict=True)):
        text = compute.utf8_trim_whitespace(text) if is_spaced else text
        column = text if guessed.column(at).type in ("string", "null") else guessed.column(at)
        if not name and text.null_count == len(text):
            continue
        # pandas writes its index first, with no name.
        if not name and any(names[:at]):
            raise ValueError(f"column {at + 1} has no name; the first line must name the columns")
        columns.append((name, _column(name, text, column, declared.get(name, "any"))))
    table = pyarrow.table([each for _, each in columns], [name for name, _ in columns])
    # A spreadsheet writes an empty row as separators alone.
    is_filled = functools.reduce(compute.or_, map(compute.is_valid, texts.columns))
    return table.filter(is_filled) if len(names) > 1 else table


def _column(name: str, text: Any, column: Any, declared: str) -> Any:
    import pyarrow

    if declared == "datetime" and not pyarrow.types.is_timestamp(column.type):
        declared = "timestamp[us]"
    if declared in _ALIASES or declared in ("bool", "timestamp[us]"):
        wanted = pyarrow.type_for_alias(_ALIASES.get(declared, declared))
        is_exact = declared in ("str", "bytes", "u64")
        try:
            # A safe cast would refuse integers that a float holds only roughly.
            return (text if is_exact else column).cast(wanted, safe=declared[0] != "f")
        except pyarrow.ArrowException as error:
            raise ValueError(f"column {name} doesn't hold {declared}: {error}") from None
    is_number = pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type)
    pattern = _NOT_A_NUMBER if column.type != "int64" else _NOT_A_NUMBER.replace("19,", "20,")
    return text if is_number and _has(text, pattern) else column


def _has(text: Any, pattern: str) -> bool:
    from pyarrow import compute

    return bool(compute.any(compute.match_substring_regex(text, pattern)).as_py())
