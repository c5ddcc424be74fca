"""The values by which a data frame marks an empty cell."""

import math
import sys


def is_missing_value(value: object) -> bool:
    """Return whether `value` is None, NaN or `pandas.NA`, without importing pandas."""
    if isinstance(value, float):
        return math.isnan(value)
    return value is None or value is getattr(sys.modules.get("pandas"), "NA", None)
