"""The trainable component's scorer, which adds Docs and metadata to `StringScorer`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast
from weakref import WeakKeyDictionary

from spacy.tokens import Doc, Span

from ..encoders.label_similarity import ZeroShotScorer
from ..encoders.sentence_encoder import SentenceEncoder
from ..features.metadata import parse_meta_record
from ..inference.cascade import EncodedCascade
from ..inference.shared_encoding import share_encoder
from ..inference.string_scorer import (
    LogitPredictor,
    StringScorer,
    load_preprocessors,
    validate_strings,
)
from ..labels import LabelSet
from ..text.doc_utils import META_KEY, get_doc_text, has_text, make_private_doc
from ..text.passage_selection import compute_relevance
from ..utils.arrays import Array
from .base import Student
from .metadata_table import MetadataLogitTable


@dataclass(frozen=True)
class TextScorer(StringScorer):
    """Scores strings or Docs with a `Student`, plus the logit offsets of their metadata."""

    model: Student
    metadata_table: MetadataLogitTable = field(default_factory=lambda: MetadataLogitTable([]))

    def load_state(self, cfg: dict[str, Any], labels: LabelSet) -> TextScorer:
        """Return a scorer for the same model, with the state saved in a component's `cfg`."""
        cleaner, passages = load_preprocessors(cfg, self.lang)
        table = MetadataLogitTable.from_list(cfg.get("fit", {}).get("field_table", []))
        return TextScorer(labels, self.lang, cleaner, passages, self.model, table)

    def __getstate__(self) -> dict[str, Any]:
        """Return the pickle state, without the cached encoder, zero-shot scorer and predictors."""
        cached_names = ("_sentence_encoder", "zero_shot_scorer", "shared_predictors")
        return {name: value for name, value in vars(self).items() if name not in cached_names}

    @cached_property
    def _sentence_encoder(self) -> SentenceEncoder:
        """The model's main sentence encoder, loaded on first use."""
        return cast(SentenceEncoder, self.model.get_encoders(self.labels, self.lang)[0])

    @cached_property
    def zero_shot_scorer(self) -> ZeroShotScorer:
        """The scorer that ranks passages, by the similarity of text and label embeddings."""
        return ZeroShotScorer.build(
            self.labels, self._sentence_encoder, self.model.device, self.lang
        )

    @cached_property
    def shared_predictors(self) -> WeakKeyDictionary[Doc, LogitPredictor]:
        """The logits that an earlier component computed for a batch, by the batch's first Doc."""
        return WeakKeyDictionary()

    def get_cascade(self) -> EncodedCascade | None:
        """Return the model's cascade and encoder, or None if it is not a cascade."""
        self.initialize_model()
        return self.model.get_cascade()

    def initialize_model(self) -> None:
        """Give an unfitted model its zero-shot weights."""
        self.labels.require_labels()
        self.model.initialize_weights(self.labels, self.lang)

    def predict_logits(self, texts: list[str]) -> Array:
        """Return the model's logits for `texts`, without cleaning or metadata offsets."""
        return self.model.predict_logits(texts)

    def compute_relevance(self, passages: list[str], cached: bool = True) -> Array:
        """Return each passage's highest zero-shot label logit, of shape (passage_count,)."""
        return compute_relevance(self.score_by_names(passages, cached))

    def score_by_names(self, texts: list[str], cached: bool = True) -> Array:
        """Return zero-shot logits, from the similarity of `texts` to the label names.

        The shape is (text_count, label_count + 1). With `cached`, use the on-disk embedding cache.
        """
        encoder = self._sentence_encoder
        encode = encoder.encode_corpus if cached else encoder.encode
        return self.zero_shot_scorer(encode(texts, self.model.device))

    def clean_doc(self, doc: Doc) -> Doc:
        """Return a Doc of the cleaned text, or `doc` itself if cleaning changes nothing."""
        if self.cleaner and (cleaned_text := self.cleaner(text := get_doc_text(doc))) != text:
            return make_private_doc(cleaned_text, self.lang)
        return doc

    def score_docs(
        self, docs: Sequence[Doc | Span], later_scorers: Sequence[TextScorer] = ()
    ) -> Array:
        """Return scores of shape (len(docs), label_count), in the order of `labels.names`.

        later_scorers (Sequence[TextScorer]): Those that will score the same Docs or Spans next.
        """
        texts = [self.model.get_text(doc) if isinstance(doc, Doc) else doc.text for doc in docs]
        meta = [doc.doc.user_data.get(META_KEY) for doc in docs]
        whole_docs = [doc for doc in docs if isinstance(doc, Doc)]
        predict_logits = self._get_shared_predictor(docs[0].doc, later_scorers) if docs else None
        return self._score(
            texts, meta, whole_docs if len(whole_docs) == len(docs) else None, predict_logits
        )

    def _get_shared_predictor(
        self, first_doc: Doc, later_scorers: Sequence[TextScorer]
    ) -> LogitPredictor | None:
        """Return a batch's predictor from an earlier scorer, or share one with `later_scorers`."""
        if predictor := self.shared_predictors.pop(first_doc, None):
            return predictor
        predictor, *later_predictors = share_encoder([self, *later_scorers])
        for scorer, later_predictor in zip(later_scorers, later_predictors, strict=True):
            if later_predictor:
                scorer.shared_predictors[first_doc] = later_predictor
        return predictor

    def score_with_metadata(
        self, texts: list[str], meta: Sequence[Any], predict_logits: LogitPredictor | None = None
    ) -> Array:
        """Score strings as `score_docs` does. `meta` is empty, or has one record per text."""
        return self._score(texts, meta, None, predict_logits)

    def _score(
        self,
        texts: list[str],
        meta: Sequence[Any],
        docs: list[Doc] | None,
        predict_logits: LogitPredictor | None,
    ) -> Array:
        """Score `texts` with their metadata. A model that reads Docs gets `docs`, or new ones."""
        self.initialize_model()
        metadata_logits = self.compute_metadata_logits(meta)
        if self.model.reads_strings:
            return self.score_strings(texts, metadata_logits, predict_logits)
        # This model's output depends on the tokens, so it gets the pipeline's Docs if they exist.
        if docs is None:
            docs = [make_private_doc(text, self.lang) for text in validate_strings(texts)]
        docs = list(map(self.clean_doc, docs))
        return self._score_inputs(texts, docs, has_text, self.model.predict, metadata_logits)

    def embed_and_score(self, texts: list[str]) -> tuple[Array, Array]:
        """Return embeddings (text_count, size) and scores (text_count, label_count).

        The scores are in the model's column order. The encoder uses the on-disk cache.
        """
        self.initialize_model()
        cleaned_texts = self.clean_texts(texts, cached=True)
        vectors, logits = self.model.embed_and_predict(cleaned_texts, self.lang)
        if splitter := self.sentence_splitter:
            logits = splitter.max_pool_logits(
                cleaned_texts, lambda batch: self.model.embed_and_predict(batch, self.lang)[1]
            )
        return vectors, self.compute_scores(logits, texts)

    def make_variant_predictor(self, doc: Doc) -> Callable[[list[Doc]], Array]:
        """Return a function from edited copies of the cleaned `doc` to their logits."""
        if self.sentence_splitter and self.sentence_splitter.split_sentences(doc.text):
            return lambda docs: self.predict_pooled_logits([variant.text for variant in docs])
        return self.model.make_variant_predictor(doc)

    def compute_metadata_logits(self, meta: Sequence[Any]) -> Array | None:
        """Return the logit offsets for the metadata records `meta`: (record_count, label_count).

        Return None if the records are empty or the fit used no metadata.
        """
        if not meta or not self.metadata_table.fields:
            return None
        records = [parse_meta_record(record, f"user_data[{META_KEY!r}]") for record in meta]
        return self.metadata_table.compute_logits(records)
