"""An n-gram head as a thinc layer, for the models that put one before an encoder."""

from collections.abc import Callable
from typing import Any, cast

from thinc.api import Model, NumpyOps

from ..features.ngram_counts import count_ngrams
from ..inference.cascade import NgramHead
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array

# With more labels, the limit on weights would leave too few n-grams per label.
MAX_LABELS = 1000


class NgramLayer(Model[list[str], tuple[Array, Array]]):
    """Maps texts to logits (text_count, label_count) and a confidence mask (text_count,)."""

    @classmethod
    def from_head(cls, head: NgramHead | None) -> NgramLayer:
        """Wrap the n-gram classifier `head` as a thinc layer, which is empty if `head` is None."""
        settings = head and {
            "ids": head.buckets.ids,
            "idf": head.buckets.idf,
            "gate": [head.exclusive, head.min_margin, head.min_ngram_count],
        }
        params: dict[str, Any] = {
            "ngram_weights": head.weights if head else None,
            "ngram_bias": head.bias if head else None,
        }
        # A fast model in format 1 records its tokenizer's checkpoint in `vocabulary_source`.
        attrs = {"first": settings, "vocabulary_source": None}
        return cls("ngram_stage", _forward, params=params, attrs=attrs, ops=NumpyOps())

    @property
    def head(self) -> NgramHead | None:
        """The `NgramHead` with this layer's weights, or None if the layer is empty."""
        if not (settings := self.attrs["first"]):
            return None
        exclusive, min_margin, min_ngram_count = settings["gate"]
        return NgramHead(
            HashedTfidfVocabulary(settings["ids"], settings["idf"]),
            cast(Array, self.get_param("ngram_weights")),
            cast(Array, self.get_param("ngram_bias")),
            exclusive=exclusive,
            min_margin=min_margin,
            min_ngram_count=min_ngram_count,
        )


def _forward(layer: NgramLayer, texts: list[str], is_train: bool) -> tuple[Any, Callable]:
    """Return `((logits, is_confident), backprop)` from the n-gram classifier in `layer`.

    `is_confident` marks the texts on which the classifier does not abstain. `is_train` is unused.
    """
    ngrams, logits, is_confident = cast(NgramHead, layer.head).predict(count_ngrams(texts))

    def backprop(d_logits: Array) -> list[str]:
        """Accumulate the gradients of the n-gram weights and bias, and return `[]`."""
        layer.inc_grad("ngram_weights", ngrams.T @ d_logits)
        layer.inc_grad("ngram_bias", cast(Any, d_logits.sum(axis=0)))
        return []

    return (logits, is_confident), backprop
