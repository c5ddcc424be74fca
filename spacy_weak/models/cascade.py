"""The default model: a cascade of an n-gram head, early exits and a full encoder."""

import math
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np
from spacy.tokens import Doc
from thinc.api import NumpyOps

from ..algorithms.pseudo_labels import PseudoLabels
from ..encoders.protocols import TextEncoder
from ..errors import check_range
from ..features.corpus_features import CorpusFeatures
from ..inference.cascade import (
    NGRAM_DEPTH,
    CascadePredictor,
    EarlyExitHeads,
    EncodedCascade,
    NgramHead,
    compute_confidence_margin,
)
from ..labels import LabelSet
from ..text.doc_utils import get_doc_text
from ..utils.arrays import Array
from .base import DEFAULT_MAX_TEXTS, Backprop, Student, forward_texts
from .encoder_ngrams import SingleEncoderModel, attach_encoder, build_encoder_ngrams
from .exported_weights import ExportedWeights, export_cascade
from .migrations import migrate_cascade
from .ngram_layer import MAX_LABELS, NgramLayer
from .trainers import early_exits
from .trainers.ngram_head import fit_ngram_head

# With more labels in a multi-label task, n-grams are never confident of all at once.
_MAX_INDEPENDENT_LABELS = 150


def build_cascade(
    encoder: str | None = None,
    prefix: str | None = None,
    window: int = 128,
    max_windows: int = 8,
    max_texts: int = DEFAULT_MAX_TEXTS,
    tolerance: float = 0.003,
) -> Student:
    """Build `spacy-weak.Cascade.v1`. The first four settings are EncoderNgrams's.

    max_texts (int): The size of the sample that a fit encodes. The n-gram head reads all texts.
    tolerance (float): The accuracy that may be traded for speed: 0.003 is 0.3 points.
    """
    check_range("the model", "tolerance", tolerance, 0.0, 1.0)
    layers: list[Any] = [
        NgramLayer.from_head(None),
        build_encoder_ngrams(encoder, prefix, window, max_windows),
    ]
    model = Cascade("cascade", forward_texts, layers=layers, attrs={"exits": None}, ops=NumpyOps())
    model.tolerance = tolerance
    return model.set_max_texts(max_texts)


class Cascade(Student):
    """Holds the weights of a `CascadePredictor`, and trains them by distillation."""

    reads_strings = True
    tolerance: float

    @property
    def ngram_layer(self) -> NgramLayer:
        """The cascade's first stage: the thinc layer of the n-gram classifier."""
        return cast(NgramLayer, self.layers[0])

    @property
    def full(self) -> SingleEncoderModel:
        """The cascade's last stage: the submodel that runs every layer of the encoder."""
        return cast(SingleEncoderModel, self.layers[1])

    @property
    def stages(self) -> CascadePredictor:
        """A `CascadePredictor` with the current n-gram head, early exits and final head."""
        exits = self.attrs["exits"] and EarlyExitHeads.from_dict(self.attrs["exits"])
        return CascadePredictor(self.ngram_layer.head, exits, self.full.head, self.full.vocabulary)

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Return the last stage's sentence encoder in a list, loading it if needed."""
        return self.full.get_encoders(labels, lang)

    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Give the last stage zero-shot weights from the label names, unless it has weights."""
        self.full.initialize_weights(labels, lang)

    def fit(self, pseudo_labels: PseudoLabels, corpus: CorpusFeatures, seed: int) -> Array:
        """Fit the last stage to the pseudo-labels, and distil it into the earlier stages."""
        last_stage = self.full.clone_unfitted()
        logits = last_stage.fit(pseudo_labels, corpus, seed)
        ngram_head, exits = self._distil_early_stages(corpus, logits, seed)
        if ngram_head:
            stages = CascadePredictor(ngram_head, exits, last_stage.head, last_stage.vocabulary)
            logits, _ = stages.predict_from_vectors(corpus.texts, corpus.embeddings_by_depth)
        self.layers[:] = [NgramLayer.from_head(ngram_head), last_stage]
        self.attrs["exits"] = exits and exits.to_dict()
        self.device_override = corpus.device
        return logits

    def _distil_early_stages(
        self, corpus: CorpusFeatures, teacher_logits: Array, seed: int
    ) -> tuple[NgramHead | None, EarlyExitHeads | None]:
        """Distil `teacher_logits` into an n-gram head and early exits, and return both.

        Each gets half of `tolerance` if exits are possible. Otherwise the head gets all of it. The
        exits are None if none is accurate enough. Return `(None, None)` if there are too many
        labels, or if neither stage would ever be confident.
        """
        text_count, label_count = teacher_logits.shape
        exclusive = corpus.labels.exclusive
        if label_count > (MAX_LABELS if exclusive else _MAX_INDEPENDENT_LABELS):
            return None, None
        exit_vectors = corpus.embeddings_by_depth[:-1]
        has_exits = bool(exit_vectors) and label_count <= early_exits.MAX_LABELS
        tolerance = self._scale_tolerance(teacher_logits) if exclusive else self.tolerance
        if has_exits:
            tolerance /= 2
        head, held_out_logits = fit_ngram_head(corpus, teacher_logits, tolerance, seed)
        exits = None
        if has_exits and tolerance * text_count > 1:
            exits = early_exits.fit_early_exits(
                exit_vectors,
                ngram_logits=held_out_logits,
                teacher_logits=teacher_logits,
                is_deferred=compute_confidence_margin(held_out_logits, exclusive) < head.min_margin,
                exclusive=exclusive,
                tolerance=tolerance,
            )
        return (head, exits) if exits or head.min_margin < math.inf else (None, None)

    def _scale_tolerance(self, logits: Array) -> float:
        """Return the allowed accuracy loss, `tolerance`, scaled down for imbalanced labels.

        If `logits` predict one label for a fraction p > 0.5 of the texts, the factor is (1 - p) /
        p.
        """
        majority_fraction = np.bincount(logits.argmax(axis=1)).max() / len(logits)
        return self.tolerance * min(1, (1 - majority_fraction) / majority_fraction)

    def predict_logits(self, texts: list[str]) -> Array:
        """Return (text_count, label_count) logits from each text's first confident stage."""
        return self.stages.predict(texts, self.full.encoder.make_window_encoder(self.device))[0]

    def get_cascade(self) -> EncodedCascade:
        """Return all stages, with their encoder on this model's device."""
        return attach_encoder(self.stages, self.full.encoder, self.device)

    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Return last-layer embeddings, and the logits of each text's first confident stage.

        Every text is encoded at all depths. `lang` is unused.
        """
        vectors_by_depth = self.full.encoder.encode_all_depths(texts, self.device)
        return vectors_by_depth[-1], self.stages.predict_from_vectors(texts, vectors_by_depth)[0]

    def make_variant_predictor(self, doc: Doc) -> Callable[[list[Doc]], Array]:
        """Return a function that scores edited copies of `doc` at the stage that classifies it."""
        encoder = self.full.encoder
        _, (depth,) = self.stages.predict([doc.text], encoder.make_window_encoder(self.device))
        if depth == NGRAM_DEPTH:
            return lambda docs: self.ngram_layer.predict(list(map(get_doc_text, docs)))[0]
        stages = self.stages.force_exit_depth(depth)
        encode_variants = encoder.make_variant_encoder(doc.text, self.device)

        def predict_variants(docs: list[Doc]) -> Array:
            """Return the cascade's logits for `docs`, which are edited copies of `doc`."""
            texts = list(map(get_doc_text, docs))
            return stages.predict_from_vectors(texts, encode_variants(texts))[0]

        return predict_variants

    def forward(self, texts: list[str]) -> tuple[Array, Backprop]:
        """Return training logits and a backprop callback, and delete the early exits.

        Each text trains the n-gram head if that is confident, and otherwise the last stage.

        The exits were distilled from a head that the update is about to change.
        """
        self.attrs["exits"] = None
        if not self.ngram_layer.head:
            return self.full.forward(texts)
        (logits, is_confident), backprop_ngrams = self.ngram_layer.begin_update(texts)
        if len(deferred_rows := np.flatnonzero(~is_confident)):
            deferred_texts = [texts[row] for row in deferred_rows]
            logits[deferred_rows], backprop_last_stage = self.full.forward(deferred_texts)

        def backprop(d_logits: Array) -> list[Doc]:
            """Pass each row of `d_logits` to the stage that classified its text."""
            if is_confident.any():
                backprop_ngrams(cast(Any, np.where(is_confident[:, None], d_logits, 0)))
            return backprop_last_stage(d_logits[deferred_rows]) if len(deferred_rows) else []

        return logits, backprop

    def compute_zero_shot_logits(self, vectors: Array, labels: LabelSet, lang: str) -> Array | None:
        """Return logits from the similarity of the embeddings `vectors` to the label names."""
        return self.full.compute_zero_shot_logits(vectors, labels, lang)

    def get_export_kind(self, labels: LabelSet, lang: str) -> str:
        """Return the standalone export format of the last stage, which is encoder-based."""
        return self.full.get_export_kind(labels, lang)

    def export_weights(self) -> ExportedWeights:
        """Return the ONNX encoder and the weights of all stages, for a standalone export."""
        return export_cascade(self.stages, self.full.encoder)

    def from_dict(self, message: dict[str, Any]) -> Self:
        """Load thinc's serialized state `message` in place, upgrading an older format first."""
        return cast(Self, super().from_dict(migrate_cascade(message, self)))
