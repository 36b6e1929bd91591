"""Altair charts from plain frames. Only this layer imports Altair, and only when a chart is drawn.

Fields have fixed names. A user's text is only ever data or a title, so nothing reads it as code.
"""

import importlib
from types import ModuleType

from polars_cluster.exceptions import ClusterImportError


def charts(name: str) -> ModuleType:
    """A module of this package."""
    try:
        return importlib.import_module(f"{__name__}.{name}")
    except ModuleNotFoundError as error:
        if error.name not in ("altair", "vl_convert"):
            raise
        raise ClusterImportError(
            f"plots and reports need the `plot` extra, and {error.name} is not installed",
            "pip install altair vl-convert-python",
        ) from None
