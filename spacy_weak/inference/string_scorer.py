"""Scoring strings: cleaning, a model's logits, and the overrides of label patterns."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import filterfalse
from typing import Any

import numpy as np

from ..errors import InputError
from ..labels import LabelSet
from ..labels.scores import compute_label_scores
from ..text.cleaning import Cleaner, strip_markup
from ..text.doc_utils import remove_surrogates
from ..text.passage_selection import PassageSelector
from ..utils.arrays import Array
from .cascade import EncodedCascade
from .rule_matcher import RuleMatcher

# Maps cleaned texts to logits of shape (text_count, label_count).
LogitPredictor = Callable[[list[str]], Array]


def validate_strings(values: Iterable[str]) -> list[str]:
    """Return `values` as a list of strings without lone surrogates, or raise InputError."""
    if isinstance(values, str):
        raise _make_type_error(values)
    texts = list(values)
    try:
        "".join(filterfalse(str.isascii, texts)).encode()
    except UnicodeEncodeError:
        return list(map(remove_surrogates, texts))
    except TypeError:
        raise _make_type_error(next(text for text in texts if not isinstance(text, str))) from None
    return texts


def _make_type_error(value: object) -> InputError:
    """Build the error for a `texts` argument that is not a list of strings."""
    return InputError(
        f"Expected `texts` to be a list of strings, but got {value!r:.60}. Put a single text in a "
        'list, and write a missing one as "".'
    )


def load_preprocessors(
    cfg: dict[str, Any], lang: str
) -> tuple[Cleaner | None, PassageSelector | None]:
    """Return the cleaner and the passage selector saved in `cfg`, each None if absent."""
    cleaning, passages = cfg.get("cleaning"), cfg.get("passages")
    return (
        Cleaner.from_dict(cleaning, lang) if cleaning else None,
        PassageSelector(passages["typical"], passages["long"]) if passages else None,
    )


@dataclass(frozen=True)
class StringScorer(ABC):
    """Turns raw texts into label scores. A subclass supplies the model, as `predict_logits`.

    cleaner (Cleaner | None): None if texts are not cleaned.
    passages (PassageSelector | None): None if the model always reads whole texts.
    """

    labels: LabelSet
    lang: str
    cleaner: Cleaner | None
    passages: PassageSelector | None

    @abstractmethod
    def predict_logits(self, texts: list[str]) -> Array:
        """Return the model's logits for cleaned texts, of shape (text_count, label_count)."""

    def get_cascade(self) -> EncodedCascade | None:
        """Return the cascade that `predict_logits` runs, or None if the model is not one."""
        return None

    def compute_relevance(self, passages: list[str], cached: bool = True) -> Array:
        """Return each passage's highest zero-shot label logit, of shape (passage_count,).

        This default raises NotImplementedError. Only a model with an encoder selects passages.
        """
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Serialize only the cleaner and the passage selector, each None if absent."""
        selector = self.passages
        return {
            "cleaning": self.cleaner and self.cleaner.to_dict(),
            "passages": selector and {"typical": selector.typical, "long": selector.long},
        }

    @cached_property
    def rules(self) -> RuleMatcher:
        """The matcher of the labels' patterns, which is falsy if there are none."""
        return RuleMatcher(self.labels, self.lang)

    @property
    def sentence_splitter(self) -> PassageSelector | None:
        """The selector that splits multi-label texts, whose sentences may have separate labels.

        None for exclusive labels, and for a taxonomy, in which a text's labels form one path.
        """
        return None if self.labels.exclusive or not self.labels.taxonomy.is_flat else self.passages

    def prepare_for_rules(self, text: str) -> str:
        """Return `text` for pattern matching: without markup if cleaning is on, else as is.

        Boilerplate is kept, because patterns must also match it.
        """
        return strip_markup(text) if self.cleaner and ("<" in text or "&" in text) else text

    def match_patterns(self, texts: Sequence[str]) -> dict[int, Array]:
        """Map the index of each text that matches a label's pattern to a (label_count,) mask.

        For exclusive labels, the mask selects the leaves at or under the matched labels. Otherwise
        it selects the matched labels and their parents. The labels are in model order.
        """
        if not self.rules:
            return {}
        return self.rules.get_label_masks(list(map(self.prepare_for_rules, texts)))

    def clean_text(self, text: str, cached: bool = False) -> str:
        """Return the model's input for `text`: cleaned, and reduced to relevant passages."""
        return self.clean_texts([text], cached)[0]

    def clean_texts(self, texts: list[str], cached: bool = False) -> list[str]:
        """Return the model's input for each text: cleaned, and reduced to relevant passages.

        cached (bool): Whether passage embeddings go through the on-disk cache.
        """
        if self.cleaner:
            texts = self.cleaner.clean_texts(texts)
        if self.passages:
            compute_relevance = partial(self.compute_relevance, cached=cached)
            return [self.passages.select_passages(text, compute_relevance) for text in texts]
        return texts

    def predict_pooled_logits(
        self, texts: list[str], predict_logits: LogitPredictor | None = None
    ) -> Array:
        """Return each label's highest logit over a text and its sentences.

        Without a `sentence_splitter`, return the logits of the whole texts.
        """
        predict_logits = predict_logits or self.predict_logits
        if splitter := self.sentence_splitter:
            return splitter.max_pool_logits(texts, predict_logits)
        return predict_logits(texts)

    def compute_scores(self, logits: Array, raw_texts: Sequence[str]) -> Array:
        """Apply pattern overrides, and convert logits to scores in the model's column order.

        logits (Array): Shape (text_count, label_count), which is also the result's.
        """
        if self.rules:
            logits = self.rules.override_logits(logits, self.match_patterns(raw_texts))
        return compute_label_scores(logits, self.labels)

    def score_strings(
        self,
        texts: list[str],
        metadata_logits: Array | None = None,
        predict_logits: LogitPredictor | None = None,
    ) -> Array:
        """Return scores of shape (text_count, label_count), in the order of `labels.names`.

        metadata_logits (Array | None): Added to the model's logits.
        predict_logits (LogitPredictor | None): This scorer's entry from `share_encoder`.
        """
        texts = validate_strings(texts)
        predict = partial(self.predict_pooled_logits, predict_logits=predict_logits)
        return self._score_inputs(
            texts, self.clean_texts(texts), str.strip, predict, metadata_logits
        )

    def _score_inputs[Input](
        self,
        raw_texts: list[str],
        inputs: list[Input],
        has_content: Callable[[Input], object],
        predict: Callable[[list[Input]], Array],
        metadata_logits: Array | None,
    ) -> Array:
        """Return label scores for `inputs`, which are cleaned strings or Docs.

        An input for which `has_content` is false scores zero for every label, except that a
        non-answer has the `other` label, if that is set.
        """
        if inputs and all(map(has_content, inputs)):
            return self._to_output_scores(predict(inputs), raw_texts, metadata_logits)
        scores = np.zeros((len(inputs), len(self.labels.names)), np.float32)
        if self.cleaner and self.labels.other is not None:
            other_column = self.labels.names.index(self.labels.other)
            scores[:, other_column] = list(map(self.cleaner.is_non_answer, raw_texts))
        if rows := [row for row, item in enumerate(inputs) if has_content(item)]:
            scores[rows] = self._to_output_scores(
                predict([inputs[row] for row in rows]),
                [raw_texts[row] for row in rows],
                None if metadata_logits is None else metadata_logits[rows],
            )
        return scores

    def _to_output_scores(
        self, logits: Array, raw_texts: list[str], metadata_logits: Array | None
    ) -> Array:
        """Add any metadata logits, apply patterns, and return scores in `labels.names` order."""
        if metadata_logits is not None:
            logits = logits + metadata_logits
        scores = self.compute_scores(logits, raw_texts).take(self._model_columns, axis=1)
        return scores.astype(np.float32, copy=False)

    @cached_property
    def _model_columns(self) -> Array:
        """For each of `labels.names`, the index of its column in the model's logits."""
        return np.array(self.labels.model_columns)
