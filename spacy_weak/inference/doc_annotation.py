"""Writing scores to `doc.cats` or `doc.spans`, for the trainable and standalone components."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any, cast

import numpy as np
from spacy.language import Language
from spacy.pipeline import TextCategorizer
from spacy.tokens import Doc, Span, SpanGroup

from ..errors import InputError, format_values
from ..labels import LabelSet
from ..text.sentences import find_spans
from ..utils.arrays import Array

_MAX_SCORES_PER_BATCH = 1_000_000


class DocAnnotationMixin:
    """The methods of a component that write and read its entries of `doc.cats` or `doc.spans`."""

    # Each standalone wheel has a copy of this class, so `isinstance` cannot identify them all.
    is_weak_textcat = True
    label_set: LabelSet
    min_score: float
    label_prefix = ""
    spans_key: str | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        """The label names, without `label_prefix`."""
        return self.label_set.names

    @property
    def cats_keys(self) -> tuple[str, ...]:
        """Each of `labels` after `label_prefix`, as in `doc.cats`. Empty with `spans_key`."""
        if self.spans_key:
            return ()
        prefix = self.label_prefix
        return tuple(prefix + name for name in self.labels) if prefix else self.labels

    @property
    def output_spans_key(self) -> str | None:
        """The key that the component sets in `doc.spans`: `spans_key`, after `label_prefix`."""
        return self.spans_key and self.label_prefix + self.spans_key

    def get_inputs(self, docs: Iterable[Doc | Span]) -> list[Doc | Span]:
        """Return `docs`, and with `spans_key` replace each Doc with its spans or sentences."""
        if not self.spans_key:
            return list(docs)
        return [
            span
            for doc in docs
            for span in (find_spans(doc, self.spans_key) if isinstance(doc, Doc) else [doc])
        ]

    def set_annotations(self, docs: Iterable[Doc], scores: Array) -> None:
        """Write `scores`, which have a row for each of `get_inputs(docs)`, to the Docs."""
        if self.spans_key:
            rows = iter(scores.tolist())
            for doc in docs:
                self._set_span_group(doc, find_spans(doc, self.spans_key), rows)
            return
        keys = self.cats_keys
        for doc, row in zip(docs, scores.tolist(), strict=True):
            doc.cats.update(zip(keys, row, strict=True))

    def _set_span_group(self, doc: Doc, spans: list[Span], rows: Iterator[list[float]]) -> None:
        """Store a span per predicted label, and its score, taking one of `rows` for each span."""
        group, scores = SpanGroup(doc, name=cast(str, self.output_spans_key)), []
        for span in spans:
            cats = dict(zip(self.labels, next(rows), strict=True))
            for label in self.label_set.get_predicted_labels(cats, self.min_score):
                group.append(
                    Span(doc, span.start, span.end, label, kb_id=span.kb_id, span_id=span.id)
                )
                scores.append(cats[label])
        group.attrs["scores"] = np.array(scores, np.float32)
        doc.spans[group.name] = group

    def get_label_scores(self, doc: Doc) -> dict[str, float]:
        """Return this component's entries of `doc.cats`, without `label_prefix` in the keys."""
        return dict(zip(self.labels, map(doc.cats.__getitem__, self.cats_keys), strict=True))

    def predicted_labels(self, doc: Doc) -> list[str]:
        """Return a Doc's predicted labels, best first, or none if it is below `min_score`.

        With `spans_key`, these are the distinct labels of the Doc's spans.
        """
        if self.output_spans_key:
            group = doc.spans[self.output_spans_key]
            order = np.argsort(-group.attrs["scores"], kind="stable").tolist()
            return list(dict.fromkeys(group[index].label_ for index in order))
        scores = self.get_label_scores(doc) if self.label_prefix else doc.cats
        return self.label_set.get_predicted_labels(scores, self.min_score)

    def limit_batch_size(self, batch_size: int) -> int:
        """Cap `batch_size`, because `cats` with thousands of labels use a lot of memory."""
        return min(batch_size, _MAX_SCORES_PER_BATCH // max(1, len(self.labels)))


def is_weak_textcat(pipe: Any) -> bool:
    """Return whether `pipe` is a spacy-weak component, by its `is_weak_textcat` attribute."""
    return getattr(pipe, "is_weak_textcat", False)


def validate_label_prefix(label_prefix: str) -> str:
    """Return `label_prefix`. Raise an InputError if it has "$" or an unprintable character."""
    # A config doubles every "$" each time that it is saved and loaded.
    if "$" in label_prefix or not label_prefix.isprintable():
        raise InputError(
            "Expected `label_prefix` to be printable text without '$', such as 'topic:', but got "
            f"{label_prefix!r:.60}. Choose another."
        )
    return label_prefix


def check_cats_keys(nlp: Language, name: str, pipe: Any) -> None:
    """Raise InputError if `pipe` shares a key in `doc.cats` or `doc.spans` with a pipe of `nlp`.

    Only a conflict that involves a spacy-weak component counts. While a saved pipeline is loading,
    warn instead.
    """
    for other_name, other_pipe in nlp.components:
        if other_name == name or not (is_weak_textcat(pipe) or is_weak_textcat(other_pipe)):
            continue
        if shared_keys := sorted(_get_output_keys(pipe) & _get_output_keys(other_pipe)):
            attributes, keys = zip(*shared_keys, strict=True)
            message = (
                f"Expected distinct keys in doc.{attributes[0]}, but '{name}' would overwrite the "
                f"scores of '{other_name}' for {format_values(keys)}. Set `label_prefix` in the "
                'config of a weak_textcat, as in config={"label_prefix": "topic:"}. For a saved '
                'one, use spacy.load(path, config={"components.NAME.label_prefix": "topic:"}).'
            )
            # A saved pipeline must still load. Only then does meta.json list a component that
            # is not yet added. The `meta` property would overwrite that list.
            if nlp.path or name not in nlp._meta.get("components", ()):
                raise InputError(message)
            warnings.warn(message, stacklevel=2)


def _get_output_keys(pipe: Any) -> set[tuple[str, str]]:
    """Return ("cats" or "spans", key) for each key that `pipe` sets, if it categorizes texts."""
    if not is_weak_textcat(pipe):
        return (
            {("cats", key) for key in pipe.labels} if isinstance(pipe, TextCategorizer) else set()
        )
    # The component of an older standalone wheel lacks this attribute.
    if spans_key := getattr(pipe, "output_spans_key", None):
        return {("spans", spans_key)}
    return {("cats", key) for key in pipe.cats_keys}
