"""As a worker's first module, or through `forbid` in a test, makes all pickling raise."""

import _pickle
import pickle

import callsign


def refuse(*arguments, **keywords):
    raise AssertionError("something was pickled")


class Pickler(pickle.Pickler):
    dump = refuse


class Unpickler(pickle.Unpickler):
    load = refuse


def forbid(set_attribute):
    for module in (pickle, _pickle):
        for name in ("dump", "dumps", "load", "loads"):
            set_attribute(module, name, refuse)
        set_attribute(module, "Pickler", Pickler)
        set_attribute(module, "Unpickler", Unpickler)


if callsign._registry.collecting is not None:
    forbid(setattr)

    @callsign.function("no_pickle.try")
    def attempt():
        return pickle.dumps(1)
