"""Families of dtypes, within which a fitted column can be read from any."""

import polars as pl

from polars_cluster.encoding.levels import is_text
from polars_cluster.encoding.numbers import axis_of, element_dtype


def family_of(dtype: pl.DataType) -> str:
    """Such as "number", "text", "date" or "list of number"."""
    if isinstance(dtype, pl.BaseExtension):
        return family_of(pl.Series(dtype=dtype).ext.storage().dtype)
    if (inner := element_dtype(dtype)) is not None:
        return f"list of {family_of(inner)}"
    return "text" if is_text(dtype) else axis_of(dtype) or dtype.base_type().__name__.lower()


def belongs_to(dtype: pl.DataType, family: str) -> bool:
    """A dtype that can hold nothing but nulls belongs to any family."""
    own = family_of(dtype)
    return own in (family, "null") or (own == "list of null" and family.startswith("list of"))
