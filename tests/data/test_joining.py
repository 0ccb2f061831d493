"""Rows that are put after a table keep their values."""

import narwhals as nw
import pandas as pd
import pyarrow as pa
import pytest

from cvkernel.data.joining import append_rows
from tests.optional import pl


@pytest.mark.parametrize("table", [pd.DataFrame, lambda columns: pl.DataFrame(columns), pa.table])
def test_decimals_survive_after_whole_numbers(table):
    joined = append_rows(table({"a": [1, 2], "b": [0.5, 1.5]}), table({"a": [2.75], "b": [3]}))
    assert nw.from_native(joined).rows() == [(1, 0.5), (2, 1.5), (2.75, 3)]
