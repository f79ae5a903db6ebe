"""Reads a Parquet or CSV file with pyarrow. The command runs `main` for `@file.csv`."""

import codecs
import csv
import io
import json
import re
import sys
from pathlib import Path
from typing import Any

from ._files import save
from ._tables import lower
from ._tagged import Tagged, library

# pyarrow's names for the types of a signature, where they differ.
_ALIASES = {"str": "string", "bytes": "binary", "date": "date32", "time": "time64[us]"} | {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in (("i", "int"), ("u", "uint"), ("f", "float"))
    for bits in (8, 16, 32, 64)
}
# As a number, a postal code would lose its zeros, and a long id its last digits.
_NOT_A_NUMBER = r"^\s*[+-]?(0[0-9xX]|\d{19,}\s*$)"


def main() -> None:
    """The arguments are the file, the file to write, and the declared column types as JSON."""
    path, converted, declared = sys.argv[1:]
    try:
        table: Tagged = lower(read(Path(path), json.loads(declared)), "pyarrow")
        # No library sent it, so the receiver uses the one that it prefers.
        del table["data"]["kind"]
        save(converted, table, checksum=False, durable=False)
    except Exception as error:
        sys.exit(" ".join(str(error).split())[:1000])


def read(path: Path, declared: dict[str, str]) -> Any:
    library("pyarrow")
    if path.suffix.lower() in (".csv", ".tsv"):
        return _read_csv(_utf8(path.read_bytes()), declared)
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


def _header(data: bytes) -> tuple[str, list[str], bytes]:
    """Returns the separator, the columns' names, and the data without Excel's `sep=` line."""
    stated = re.match(rb"sep=(.)\r?\n", data)
    data = data[stated.end() :] if stated else data
    start = data[: 1 << 20].decode(errors="ignore")
    splits = {
        each: next(
            csv.reader(io.StringIO(start, newline=""), delimiter=each, skipinitialspace=True)
        )
        for each in (stated[1].decode() if stated else ",;\t|")
    }
    separator = max(splits, key=lambda each: len(splits[each]))
    names = [name.strip() for name in splits[separator]]
    if not any(names):
        raise ValueError("it is empty; its first line must name the columns")
    if repeated := [name for at, name in enumerate(names) if name and name in names[:at]]:
        raise ValueError(f"two columns are named {repeated[0]}")
    return separator, names, data


def _read_csv(data: bytes, declared: dict[str, str]) -> Any:
    import pyarrow
    from pyarrow import compute
    from pyarrow import csv as arrow_csv

    separator, names, data = _header(data)
    keys = [str(at) for at in range(len(names))]

    def parse(**options: Any) -> Any:
        return arrow_csv.read_csv(
            pyarrow.BufferReader(data),
            arrow_csv.ReadOptions(column_names=keys, skip_rows_after_names=1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=separator, newlines_in_values=True),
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
    guesses = [parse(), *([parse(decimal_point=",")] if separator == ";" else [])]
    is_spaced = len(names) > 1 and f"{separator} {names[1]}".encode() in data[: 1 << 16]
    columns = []
    for at, (name, text) in enumerate(zip(names, texts.columns, strict=True)):
        text = compute.utf8_trim_whitespace(text) if is_spaced else text
        typed = [
            each.column(at) for each in guesses if each.column(at).type not in ("string", "null")
        ]
        if name or text.null_count < len(text):
            columns.append((name, _column(name, text, typed, declared.get(name, "any"))))
    return pyarrow.table([each for _, each in columns], [name for name, _ in columns])


def _column(name: str, text: Any, typed: list[Any], declared: str) -> Any:
    import pyarrow
    from pyarrow import compute

    column = typed[0] if typed else text
    if declared == "datetime" and not pyarrow.types.is_timestamp(column.type):
        declared = "timestamp[us]"
    if declared in _ALIASES or declared in ("bool", "timestamp[us]"):
        wanted = pyarrow.type_for_alias(_ALIASES.get(declared, declared))
        is_exact = declared in ("str", "bytes", "u64") or (declared[0] == "f" and not typed)
        try:
            # A safe cast would refuse integers that a float holds only roughly.
            return (text if is_exact else column).cast(wanted, safe=declared[0] != "f")
        except pyarrow.ArrowException as error:
            raise ValueError(f"column {name} doesn't hold {declared}: {error}") from None
    is_number = pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type)
    pattern = _NOT_A_NUMBER if column.type != "int64" else _NOT_A_NUMBER.replace("19,", "20,")
    is_code = is_number and compute.any(compute.match_substring_regex(text, pattern)).as_py()
    return text if is_code else column
