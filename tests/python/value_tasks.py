"""Functions and classes for the tests of tables, everyday values, estimators and exceptions."""

import dataclasses
import datetime
import decimal
import enum
import errno
import pathlib
import uuid
from collections.abc import Iterator
from typing import Annotated

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

import callsign


@dataclasses.dataclass(frozen=True)
class Point:
    x: float
    y: float


class Counter:
    def __init__(self, start):
        self.count = start


class Clipper(TransformerMixin, BaseEstimator):
    def __init__(self, quantile=0.9):
        self.quantile = quantile

    def fit(self, x, y=None):
        self.limit_ = np.quantile(x, self.quantile, axis=0)
        return self

    def transform(self, x):
        return np.minimum(x, self.limit_)


callsign.register_type(
    "geo.Point", Point, to_data=lambda p: (p.x, p.y), from_data=lambda xy: Point(*xy)
)
callsign.register_type("Counter", Counter)
callsign.register_type("tests.Clipper", Clipper)


class Color(enum.Enum):
    RED = "red"


class Inner(pydantic.BaseModel):
    color: Color = Color.RED


class Special(Inner):
    site: pydantic.HttpUrl
    token: pydantic.SecretStr
    either: Color | int = Color.RED
    size: int = None


class Settings(pydantic.BaseModel):
    name: str
    day: datetime.date = datetime.date(2020, 1, 1)
    inner: list[Inner] = []

    @pydantic.field_validator("name")
    @classmethod
    def mark(cls, name):
        return name + "!"


class QuotaError(KeyError):
    def __init__(self, user, *, used):
        super().__init__(f"{user} is over quota")
        self.used = used
        self.callback = lambda: None


@callsign.function
def echo(value):
    return value


@callsign.function
def kind_of(value) -> str:
    return f"{type(value).__module__.partition('.')[0]}.{type(value).__name__}"


@callsign.function
def repeat(value, times: int) -> Iterator:
    yield from [value] * times


@callsign.function
def through_checkpoint(value):
    if (restored := callsign.context().restore()) is not None:
        return restored
    callsign.context().checkpoint(value)
    raise RuntimeError("the next attempt restores it")


@callsign.function
def with_pandas(table: pd.DataFrame) -> pd.DataFrame:
    assert type(table) is pd.DataFrame
    return table


@callsign.function
def with_pyarrow(table: pa.Table):
    return table


@callsign.function
def with_polars(table: pl.DataFrame):
    return table


@callsign.function
def with_series(column: pd.Series):
    return column


@callsign.function
def total(table: Annotated[pd.DataFrame, "table[city: str?, amount: f64]"]) -> float:
    return table["amount"].sum()


@callsign.function
def head(table: pd.DataFrame, **options):
    return table.head(**options)


@callsign.function
def typed(
    when: datetime.datetime,
    where: pathlib.Path,
    price: decimal.Decimal,
    key: uuid.UUID,
    tags: frozenset[Color],
    places: dict[datetime.date, Point],
    out: pathlib.Path | None = pathlib.Path("out"),
):
    return [when, where, price, key, tags == {Color.RED}, places, out]


@callsign.function
def configure(settings: Settings) -> Settings:
    assert type(settings) is Settings
    return settings


@callsign.function
def paint(inner: Inner) -> Inner:
    return inner


@callsign.function
def gather(first: int, *rest: Color, scale: float = 1.0, **options: int):
    return first, [each.name for each in rest], scale, options


@callsign.function
def fit(frame: pd.DataFrame, model: Pipeline, target: str) -> Pipeline:
    return model.fit(frame.drop(columns=target), frame[target])


@callsign.function
def halve(x):
    return x / 2


@callsign.function
def fail(how: str):
    class Local(ArithmeticError):
        pass

    if how == "caused":
        try:
            {}["key"]
        except KeyError as error:
            raise ValueError("bad value", 7) from error
    raise {
        "quota": QuotaError("ada", used=np.arange(3)),
        "file": FileNotFoundError(errno.ENOENT, "No such file", "a.csv"),
        "decode": UnicodeDecodeError("utf-8", b"\xff", 0, 1, "invalid"),
        "local": Local("here"),
        "stop": StopIteration(3),
        "ours": callsign.WorkerLost("not really"),
        "large": ValueError(np.zeros(1 << 20), print),
    }[how]


@callsign.function
def fail_later(count: int) -> Iterator[int]:
    yield from range(count)
    raise LookupError("no more")


@callsign.function
def invert(x: float) -> float:
    return 1 / x


@callsign.actor
class Holder:
    def __init__(self, *items):
        self.items = items

    def get(self, at: int):
        return self.items[at]


@callsign.function
def fail_at_once():
    raise KeyError("key")
