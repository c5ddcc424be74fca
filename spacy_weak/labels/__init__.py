"""The label set and its taxonomy: parsing, validation, and conversion of logits to labels."""

from .label import PATH_SEPARATOR, Label, normalize_name
from .label_set import LABEL_SEPARATOR, THRESHOLD, LabelSet

__all__ = ["LABEL_SEPARATOR", "PATH_SEPARATOR", "THRESHOLD", "Label", "LabelSet", "normalize_name"]
