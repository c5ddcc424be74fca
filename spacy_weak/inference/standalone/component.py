"""A standalone wheel's component. It predicts, and cannot be trained."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

from spacy.tokens import Doc, Span
from spacy.util import minibatch

from ...errors import check_range
from ...labels import LabelSet
from ...text.doc_utils import get_doc_text
from ...utils.arrays import Array
from ..doc_annotation import DocAnnotationMixin, validate_label_prefix
from ..language_hooks import install_language_hooks
from ..shared_encoding import share_encoder
from ..string_scorer import StringScorer
from . import file_names
from .settings import read_settings

# This module is imported when a component is first created or unpickled.
install_language_hooks()


@cache
def _load_scorer(directory: Path, set_index: int) -> StringScorer:
    """Load one label set's model. It is immutable, so all pipelines in a process share it."""
    settings = read_settings(directory, set_index)
    label_set = settings["label_set"]
    labels = LabelSet.parse(label_set["labels"], label_set["exclusive"], label_set["other"])
    # A wheel depends only on the libraries that its own scorer imports.
    if settings["kind"] == file_names.TABLE_KIND:
        from .table_scorer import TableScorer

        return TableScorer.load(directory, settings, labels, set_index)
    from .encoder_scorer import EncoderScorer

    return EncoderScorer.load(directory, settings, labels, set_index)


class StandaloneTextCategorizer(DocAnnotationMixin):
    """Sets `doc.cats`, or with `spans_key` a span group, with one label set's model.

    set_index (int): The index of the label set in the export.
    directory (Path | None): The model files. None selects those of the installed wheel, whose path
        may differ in the process that unpickles the component.
    """

    def __init__(
        self,
        name: str,
        min_score: float,
        label_prefix: str,
        spans_key: str | None,
        set_index: int,
        *,
        directory: Path | None = None,
    ) -> None:
        check_range(name, "min_score", min_score, 0.0, 1.0)
        self.name = name
        self.min_score = min_score
        self.spans_key = spans_key
        self._set_index = set_index
        self._directory = directory
        self.label_set = self.text_scorer.labels
        self.label_prefix = validate_label_prefix(label_prefix)

    @property
    def text_scorer(self) -> StringScorer:
        """The label set's model."""
        return _load_scorer(self._directory or file_names.MODEL_PATH, self._set_index)

    def __call__(self, doc: Doc) -> Doc:
        self.set_annotations([doc], self.predict([doc]))
        return doc

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 1000) -> Iterator[Doc]:
        """Set `doc.cats` on the Docs of `stream` in batches, and yield them in order."""
        for docs in minibatch(stream, self.limit_batch_size(batch_size)):
            self.set_annotations(docs, self.predict(docs))
            yield from docs

    def predict(self, docs: Iterable[Doc | Span]) -> Array:
        """Return scores with a row for each of `get_inputs(docs)`, without changing the Docs."""
        inputs = self.get_inputs(docs)
        return self.predict_strings(
            [get_doc_text(item) if isinstance(item, Doc) else item.text for item in inputs]
        )

    def predict_strings(self, texts: list[str]) -> Array:
        """Return scores of shape (text_count, len(labels)), without creating Docs."""
        return self.text_scorer.score_strings(texts)


def predict_label_sets(
    textcats: Sequence[StandaloneTextCategorizer], texts: list[str]
) -> list[Array]:
    """Return each component's `predict_strings(texts)`, running a shared encoder only once."""
    scorers = [textcat.text_scorer for textcat in textcats]
    return [
        scorer.score_strings(texts, predict_logits=predict_logits)
        for scorer, predict_logits in zip(scorers, share_encoder(scorers), strict=True)
    ]
