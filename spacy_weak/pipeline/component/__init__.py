"""The `weak_textcat` factory and pipe.

Every `spacy.blank` call imports this package, so slow imports are inside the methods.
"""

from .categorizer import WeakTextCategorizer, predict_label_sets
from .factory import make_weak_textcat

__all__ = ["WeakTextCategorizer", "make_weak_textcat", "predict_label_sets"]
