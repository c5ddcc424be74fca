"""A spaCy text classifier from category names and unlabelled text."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .algorithms.pseudo_labels import PseudoLabels
    from .discovery.discover import discover_labels
    from .errors import InputError
    from .estimator.classifier import WeakTextClassifier
    from .methods.task import Task
    from .oracles.descriptions import describe_labels
    from .oracles.llm import LLM

__all__ = [
    "LLM",
    "InputError",
    "PseudoLabels",
    "Task",
    "WeakTextClassifier",
    "describe_labels",
    "discover_labels",
]

# Every `spacy.blank` imports this package, so the public names are imported lazily.
_MODULES_BY_NAME = {
    "LLM": ".oracles.llm",
    "InputError": ".errors",
    "PseudoLabels": ".algorithms.pseudo_labels",
    "Task": ".methods.task",
    "WeakTextClassifier": ".estimator.classifier",
    "describe_labels": ".oracles.descriptions",
    "discover_labels": ".discovery.discover",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES_BY_NAME[name], __name__), name)
