"""Asserts that two values have the same types and contents, at every level."""

import argparse

import numpy as np
import pandas as pd
import polars as pl
import polars.testing
import pyarrow as pa
import scipy.sparse


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, pd.DataFrame):
        exactly = {"check_index_type": True, "check_column_type": True, "check_exact": True}
        pd.testing.assert_frame_equal(found, expected, **exactly)
        assert found.attrs == expected.attrs
        for at in np.flatnonzero(expected.dtypes == "object"):
            assert_same(found.iloc[:, at].tolist(), expected.iloc[:, at].tolist())
    elif isinstance(expected, pd.Series):
        assert found.name == expected.name
        assert_same(found.to_frame(), expected.to_frame())
    elif isinstance(expected, (pa.Table, pa.RecordBatch)):
        found.validate(full=True)
        assert found.schema.equals(expected.schema, check_metadata=True)
        assert (found.num_rows, found.to_pylist()) == (expected.num_rows, expected.to_pylist())
    elif isinstance(expected, (pl.DataFrame, pl.Series)):
        polars.testing.assert_frame_equal(pl.DataFrame(found), pl.DataFrame(expected))
    elif scipy.sparse.issparse(expected):
        assert_same(found.toarray(), expected.toarray())
    elif isinstance(expected, np.ma.MaskedArray):
        assert_same([found.data, found.mask], [expected.data, expected.mask])
        assert found.fill_value == expected.fill_value
    elif isinstance(expected, (np.ndarray, np.generic)):
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        assert repr(found.tolist()) == repr(expected.tolist())
    elif isinstance(expected, (np.random.Generator, np.random.RandomState)):
        assert repr(found.__reduce__()[2]) == repr(expected.__reduce__()[2])
        if isinstance(expected, np.random.Generator):
            assert repr(found.bit_generator.state) == repr(expected.bit_generator.state)
            assert repr(found.bit_generator.seed_seq.entropy) == repr(
                expected.bit_generator.seed_seq.entropy
            )
    elif isinstance(expected, argparse.Namespace):
        assert_same(vars(found), vars(expected))
    elif isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()))
    elif isinstance(expected, (list, tuple)):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, (set, frozenset)):
        assert found == expected
        assert set(map(type, found)) == set(map(type, expected))
    else:
        assert repr(found) == repr(expected)
