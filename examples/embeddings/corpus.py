"""The texts to embed: the docstrings of some of the standard library's functions."""

import importlib
import inspect

import pandas as pd

MODULES = "base64 glob gzip heapq json math os random re shutil statistics tempfile textwrap time"


def docstrings() -> pd.DataFrame:
    """A row for each public function, with its `name` and its docstring's first paragraph."""
    rows = [
        (f"{module}.{name}", " ".join(docstring.split("\n\n")[0].split()))
        for module in MODULES.split()
        for name, function in inspect.getmembers(importlib.import_module(module), inspect.isroutine)
        if not name.startswith("_") and (docstring := inspect.getdoc(function))
    ]
    return pd.DataFrame(rows, columns=["name", "text"])
