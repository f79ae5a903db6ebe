import collections.abc
import dataclasses
import functools
import typing
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
import numpy.typing as npt
import pytest
import tasks

import callsign
from callsign import _registry


def signature_of(function, **options):
    callsign.function("f", **options)(function)
    return _registry.by_name.pop("f").compiled.signature


class Pair(NamedTuple):
    low: int
    high: float | None


class Row(TypedDict):
    name: str
    weights: Annotated[np.ndarray, "f32[n]"]


@dataclasses.dataclass
class Layer:
    sizes: tuple[int, ...]
    pair: Pair


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (Any, "any"),
        (None, "none"),
        (bool, "bool"),
        (complex, "c128[]"),
        (bytes, "bytes"),
        (np.float32, "f32"),
        (np.dtype, "dtype"),
        (int | None, "int?"),
        (typing.Optional["str"], "str?"),
        (int | str, "any"),
        (list, "list"),
        (collections.abc.Sequence[float], "list[float]"),
        (tuple, "tuple"),
        (tuple[()], "tuple[]"),
        (tuple[int, str], "tuple[int,str]"),
        (tuple[int, ...], "tuple[int,...]"),
        (dict[str, list[int]], "dict[str,list[int]]"),
        (typing.Literal["a", "b"], "str"),
        (typing.NewType("Id", int), "int"),
        (np.ndarray, "tensor"),
        (npt.NDArray[np.int16], "i16[...]"),
        (npt.NDArray[np.floating], "tensor"),
        (Annotated[np.ndarray, "bf16[n, 3]"] | None, "bf16[n,3]?"),
        (Annotated[np.ndarray | None, "f32[n]"], "f32[n]?"),
        (Annotated[int, "u8"], "u8"),
        (Annotated[int, "static"], "static int"),
        (Annotated[float, "the learning rate"], "float"),
        (Row, "{name: str, weights: f32[n]}"),
        (Layer, "{sizes: tuple[int,...], pair: {low: int, high: float?}}"),
    ],
)
def test_an_annotation_gives_its_type(annotation, text):
    def function(x):
        pass

    function.__annotations__ = {"x": annotation}
    assert signature_of(function).text == f"f(x: {text}) -> any"


def test_a_signature_has_one_fingerprint_in_both_languages(cluster):
    def add(a: int, b: int = 10) -> int:
        pass

    callsign.function("probe.add")(add)
    theirs = {each.name: each.signature_fingerprint for each in cluster.functions()}
    assert _registry.by_name.pop("probe.add").compiled.fingerprint == theirs["probe.add"]
    assert cluster.submit(add, 1).result() == 11


def test_defaults_and_constraints_are_part_of_it():
    def scale(x: Annotated[np.ndarray, "T[n]"], by: float = 2, name: str = None, at=Pair(1, None)):  # noqa: B008
        pass

    assert signature_of(scale, where="T: f32 | f64").text == (
        'f(x: T[n], by: float = 2.0, name: str? = none, at: any = {"low": 1, "high": null}) '
        "-> any where T: f32 | f64"
    )


def test_wrapped_and_bound_callables_have_their_signatures():
    class Model:
        def predict(self, x: float) -> float:
            pass

    model = Model()
    assert signature_of(model.predict).text == "f(x: float) -> float"
    assert _registry.find(model.predict) and not _registry.find(Model().predict)
    assert signature_of(functools.partial(tasks.add, 1)).text.startswith("f(b: int = 10, scale")
    assert signature_of(functools.cache(tasks.mean)).text == "f(x: f32[n]) -> float"


def test_what_cannot_be_a_signature_is_refused_at_once():
    def handle(file: typing.TextIO):
        pass

    def misspelt(x: Annotated[np.ndarray, "f33[n]"]):
        pass

    def ambiguous(x: Layer | Pair):
        pass

    def bad_default(x: int = "one"):
        pass

    for function, message in [
        (handle, "parameter file: TextIO is not a type that can be sent"),
        (misspelt, "expected a type"),
        (ambiguous, "a union can't say when to rebuild a Layer"),
        (bad_default, "the default of x: expected int"),
    ]:
        with pytest.raises(callsign.SignatureMismatch, match=message):
            callsign.function("f")(function)
    with pytest.raises(callsign.BadOption, match="no name of its own"):
        callsign.function(lambda: 1)
    with pytest.raises(callsign.BadOption, match="cpus must be a whole number"):
        callsign.function("f", cpus=0.5)


def test_the_function_is_still_callable_as_it_was():
    assert tasks.add(1, scale=2) == 22
    task = callsign.context()
    task.checkpoint({"step": 1})
    assert (task.attempt, task.cpus, task.cancelled, task.draining) == (0, 1, False, False)
    assert task.restore(like={"step": 0}) is None
