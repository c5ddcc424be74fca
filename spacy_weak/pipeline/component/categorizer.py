"""The `weak_textcat` pipe: its construction and prediction."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from spacy.tokens import Doc, Span
from spacy.vocab import Vocab
from thinc.api import Model

from ...errors import InputError
from ...inference.language_hooks import install_language_hooks
from ...labels import LabelSet
from ...pairs import PAIR_EXTENSION
from ...text.doc_utils import META_KEY
from ...utils.arrays import Array
from .. import serialization
from ..method_registry import check_method
from .fitting import FittingMixin
from .persistence import PersistenceMixin
from .updates import UpdateMixin

if TYPE_CHECKING:
    from ...explanations.explanation import Explanation

if not Doc.has_extension(PAIR_EXTENSION):
    Doc.set_extension(PAIR_EXTENSION, default=None)


class WeakTextCategorizer(FittingMixin, UpdateMixin, PersistenceMixin):
    """A component that sets `doc.cats` or a span group. Until `fit`, it uses the label names."""

    later_components: Iterable[WeakTextCategorizer] = ()

    def __init__(
        self,
        vocab: Vocab,
        model: Model,
        name: str,
        *,
        label_set: LabelSet,
        method: Any,
        lang: str,
        clean: bool,
        min_score: float,
        label_prefix: str = "",
        spans_key: str | None = None,
    ) -> None:
        from ...models.base import Student
        from ...models.text_scorer import TextScorer
        from ...text.cleaning import Cleaner

        if not isinstance(model, Student):
            raise InputError(
                f"Expected `model` to be a spacy-weak architecture, but got {model.name!r:.60}. "
                'Use {"@architectures": "spacy-weak.Cascade.v1"}.'
            )
        self.vocab = vocab
        self.model = model
        self.name = name
        self.label_set = label_set
        check_method(method)
        self._method = method
        self.lang = lang
        self.min_score = min_score
        # The two texts of a pair are compared without cleaning.
        self._clean = clean and not model.reads_pairs
        cleaner = Cleaner(lang) if self._clean else None
        self.text_scorer = TextScorer(label_set, lang, cleaner, None, model)
        self.cfg = serialization.build_initial_cfg(label_set) | self.text_scorer.to_dict()
        self._set_output_keys(label_prefix, spans_key)
        install_language_hooks()

    def __setstate__(self, state: Any) -> None:
        """Restore the pickled `state`, and install the package's hooks on spaCy's `Language`."""
        super().__setstate__(state)
        install_language_hooks()

    @property
    def meta_fields(self) -> list[str]:
        """The metadata fields that affect predictions."""
        return self.text_scorer.metadata_table.fields

    def explain(self, text: str | Doc, *, top: int = 2) -> "Explanation":
        """Find the spans that raise and lower the scores of a text's top labels.

        top (int): The number of labels to explain.
        RETURNS (Explanation): The spans, with their offsets and weights.
        """
        from ...explanations.explanation import explain

        scorer = self.text_scorer
        scorer.initialize_model()
        metadata_logits = scorer.compute_metadata_logits(
            [text.user_data.get(META_KEY)] if isinstance(text, Doc) else []
        )
        if isinstance(text, Doc) and self.model.reads_pairs:
            text = self.model.get_text(text)
        return explain(scorer, text, top, metadata_logits)

    def add_label(self, label: str) -> int:
        """Return 0 for an existing label. Raise an InputError for a new one."""
        if label in self.labels:
            return 0
        raise InputError(
            f"Expected one of the labels that '{self.name}' was made with, but got {label!r:.60}. "
            "A new label needs a new fit: add it to `labels` in nlp.add_pipe's config, or to "
            "--labels, and fit again. To keep what this model has learned, pass it as `warm_start` "
            "or with --from."
        )

    def use_device(self, device: str) -> None:
        """Set the device for prediction: "cpu", "cuda" or "mps"."""
        self.model.use_device(device)

    def predict(self, docs: Iterable[Doc | Span]) -> Array:
        """Return scores of shape (input_count, label_count), ordered as `labels`; 0 if empty.

        There is one row per Doc or Span. With `spans_key`, a Doc has one per span or sentence.
        """
        later_scorers = [
            textcat.text_scorer
            for textcat in self.later_components
            if textcat.spans_key == self.spans_key and textcat.labels
        ]
        return self.text_scorer.score_docs(self.get_inputs(docs), later_scorers)

    def pipe(self, stream: Iterable[Doc], *, batch_size: int = 128) -> Iterator[Doc]:
        """Yield the Docs of `stream` with their annotations, in batches of at most `batch_size`."""
        return super().pipe(stream, batch_size=self.limit_batch_size(batch_size))

    def predict_strings(self, texts: list[str], meta: Sequence[Mapping | None] = ()) -> Array:
        """Return scores of shape (text_count, label_count), creating Docs only if necessary."""
        return self.text_scorer.score_with_metadata(texts, meta)


def predict_label_sets(
    textcats: Sequence[WeakTextCategorizer], texts: list[str], meta: Sequence[Mapping | None] = ()
) -> list[Array]:
    """Return each component's `predict_strings` result, encoding each text once where possible."""
    from ...inference.shared_encoding import share_encoder

    scorers = [textcat.text_scorer for textcat in textcats]
    return [
        scorer.score_with_metadata(texts, meta, predict_logits)
        for scorer, predict_logits in zip(scorers, share_encoder(scorers), strict=True)
    ]
