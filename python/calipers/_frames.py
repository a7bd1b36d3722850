"""Reads the pandas frames that NumPy would turn into arrays of objects."""

from typing import Any

import numpy as np

from ._dense import loaded_class


def unframed(value: Any) -> Any:
    """A frame or series of numbers as an array of their common dtype, and anything else as it is.

    A missing value becomes NaN, and so makes integers and booleans float64.
    """
    if not hasattr(value, "dtypes"):
        return value
    if isinstance(value, loaded_class("pandas", "DataFrame")):
        columns = set(value.dtypes)
    elif isinstance(value, loaded_class("pandas", "Series")):
        columns = {value.dtype}
    else:
        return value
    dtypes = [getattr(column, "numpy_dtype", column) for column in columns]
    if not dtypes or not all(isinstance(d, np.dtype) and d.kind in "biuf" for d in dtypes):
        return value
    common = np.result_type(*dtypes)
    nullable = not all(isinstance(column, np.dtype) for column in columns)
    if nullable and value.isna().any(axis=None):
        return value.to_numpy(common if common.kind == "f" else np.float64, na_value=np.nan)
    return value.to_numpy(common)
