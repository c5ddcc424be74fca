"""A frozen sentence encoder and hashed n-grams under one head."""

from typing import Any, NamedTuple, Self, cast, final

import numpy as np
import torch
from scipy.sparse import csr_matrix
from spacy.tokens import Doc
from thinc.api import NumpyOps

from ..algorithms.pseudo_labels import PseudoLabels
from ..encoders.label_similarity import ZeroShotScorer
from ..encoders.protocols import TextEncoder
from ..encoders.sentence_encoder import SentenceEncoder, get_default_encoder
from ..errors import check_range
from ..features.corpus_features import CorpusFeatures, concatenate_blocks
from ..features.ngram_counts import count_ngrams
from ..inference.cascade import CascadePredictor, EncodedCascade, LinearHead
from ..inference.standalone.file_names import ENCODER_KIND
from ..labels import LabelSet
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array
from .base import Backprop, Student, forward_texts
from .encoder_shim import EncoderShim
from .exported_weights import ExportedWeights, check_onnx_support, export_cascade
from .trainers.linear_head import build_zero_shot_head, fit_linear_head


def build_encoder_ngrams(
    encoder: str | None = None, prefix: str | None = None, window: int = 128, max_windows: int = 8
) -> Student:
    """Build `spacy-weak.EncoderNgrams.v1`. Nothing is loaded until it is used.

    encoder (str | None): Hub name or directory. The default depends on the pipeline's language.
    prefix (str | None): Precedes every text. By default, the checkpoint's prompt.
    window (int): Tokens that the encoder reads at once.
    max_windows (int): Windows per text. In a longer text they are evenly spaced.
    """
    shim = build_sentence_shim(encoder, prefix, window, max_windows)
    return SingleEncoderModel.from_shims([shim])


def build_sentence_shim(
    encoder: str | None, prefix: str | None, window: int, max_windows: int, setting: str = "encoder"
) -> EncoderShim:
    """Validate the window settings, and wrap a SentenceEncoder that loads on first use."""
    check_range("the model", "window", window, 16, 1_000_000)
    check_range("the model", "max_windows", max_windows, 1, 1_000_000)
    settings = {"prefix": prefix, "window": window, "max_windows": max_windows, "setting": setting}
    return EncoderShim(SentenceEncoder, encoder, settings)


def attach_encoder(
    stages: CascadePredictor, encoder: SentenceEncoder, device: torch.device
) -> EncodedCascade:
    """Return `stages` with `encoder` on `device`, identified by all that affects its vectors."""
    fingerprints = (encoder.transformer.fingerprint, encoder.pooling_config.fingerprint)
    encoder_id = (*fingerprints, encoder.window, encoder.max_windows, device)
    return EncodedCascade(stages, encoder.make_window_encoder(device), encoder_id)


class Activations(NamedTuple):
    """The inputs and the output of a linear head, with one row per text."""

    dense: Array
    ngrams: csr_matrix
    logits: Array


class EncoderNgrams(Student):
    """A linear head on dense features and hashed n-grams.

    To add features, override `get_encoders` and `compute_dense_features`.
    """

    reads_strings = True

    @classmethod
    def from_shims(cls, shims: list[EncoderShim]) -> Self:
        """Create an unfitted model from thinc wrappers of encoders, with the main encoder first."""
        return cls(
            "encoder_ngrams",
            forward_texts,
            params={"dense": None, "sparse": None, "bias": None},
            attrs={"bucket_ids": np.zeros(0, np.int32), "idf": np.zeros(0, np.float32)},
            shims=list(shims),
            ops=NumpyOps(),
        )

    @property
    def vocabulary(self) -> HashedTfidfVocabulary:
        """The hash buckets of the model's n-gram features, with their IDF weights."""
        return HashedTfidfVocabulary(self.attrs["bucket_ids"], self.attrs["idf"])

    @property
    def head(self) -> LinearHead:
        """The linear classifier with the current dense weights, n-gram weights and bias."""
        dense, sparse, bias = (
            cast(Array, self.get_param(name)) for name in ("dense", "sparse", "bias")
        )
        return LinearHead(dense, sparse, bias)

    def get_shim(self, index: int) -> EncoderShim:
        """Return the thinc wrapper of the encoder at `index`. Index 0 is the main encoder."""
        return cast(EncoderShim, self.shims[index])

    def clone_unfitted(self) -> Self:
        """Return a model without weights that shares this one's encoders."""
        return self.from_shims(cast(list[EncoderShim], self.shims))

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Load the configured encoder, or the default for `lang`. `labels` is unused."""
        return [self.get_shim(0).load(get_default_encoder(lang))]

    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Set zero-shot weights from the label names, unless the model already has weights."""
        if not self.has_param("bias"):
            encoder = self.get_shim(0).load(get_default_encoder(lang))
            scorer = ZeroShotScorer.build(labels.to_model_order(), encoder, self.device, lang)
            self._set_head(build_zero_shot_head(scorer.select_names(labels)))

    def fit(self, pseudo_labels: PseudoLabels, corpus: CorpusFeatures, seed: int) -> Array:
        """Fit the linear head to `pseudo_labels`, and return its logits for `corpus`."""
        features = corpus.replace_texts(pseudo_labels.texts)
        head = fit_linear_head(pseudo_labels, features, seed)
        vocabulary = features.vocabulary
        logits = head(concatenate_blocks(corpus.blocks), vocabulary.transform(corpus.ngram_counts))
        self._set_head(head)
        self.attrs["bucket_ids"] = vocabulary.ids
        self.attrs["idf"] = vocabulary.idf
        self.device_override = corpus.device
        return logits

    def compute_activations(self, texts: list[str], cached: bool = False) -> Activations:
        """Return the dense features, n-gram features and logits of `texts`.

        With `cached`, the encoders use the on-disk cache.
        """
        dense = self.compute_dense_features(texts, cached)
        ngrams = self.compute_ngram_features(texts)
        return Activations(dense, ngrams, self.head(dense, ngrams))

    def forward(self, texts: list[str]) -> tuple[Array, Backprop]:
        """Return logits for `texts`, and a backprop callback that trains only the linear head."""
        dense, ngrams, logits = self.compute_activations(texts)

        def backprop(d_logits: Array) -> list[Doc]:
            """Accumulate the gradients of the linear head's weights and bias, and return `[]`."""
            self.inc_grad("dense", cast(Any, dense.T @ d_logits))
            self.inc_grad("bias", cast(Any, d_logits.sum(axis=0)))
            if ngrams.shape[1]:
                self.inc_grad("sparse", ngrams.T @ d_logits)
            return []

        return logits, backprop

    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Return dense features and logits, using the on-disk cache. `lang` is unused."""
        dense, _, logits = self.compute_activations(texts, cached=True)
        return dense, logits

    def compute_zero_shot_logits(self, vectors: Array, labels: LabelSet, lang: str) -> Array | None:
        """Return logits from the similarity of `vectors` to the label names.

        Only the leading columns of `vectors`, which are the main encoder's embedding, are used.
        """
        scorer = ZeroShotScorer.build(
            labels.to_model_order(), self.get_shim(0).encoder, self.device, lang, cached=True
        ).select_names(labels)
        return scorer(vectors[:, : len(scorer.weights)])

    def compute_dense_features(self, texts: list[str], cached: bool = False) -> Array:
        """Return the head's dense inputs, of shape (text_count, feature_count)."""
        return self.encode_with_shim(0, texts, cached)

    def compute_ngram_features(self, texts: list[str]) -> csr_matrix:
        """Return TF-IDF features, of shape (text_count, bucket_count)."""
        return self.vocabulary.transform(count_ngrams(texts))

    def encode_with_shim(self, index: int, texts: list[str], cached: bool) -> Any:
        """Encode texts with the shim at `index`. Return None if that shim has no encoder."""
        if not (encoder := self.get_shim(index).encoder):
            return None
        encode = encoder.encode_corpus if cached else encoder.encode
        return encode(texts, self.device)

    def _set_head(self, head: LinearHead) -> None:
        """Store the dense weights, n-gram weights and bias of `head` as thinc parameters."""
        for name, values in {"dense": head.dense, "sparse": head.sparse, "bias": head.bias}.items():
            self.set_param(name, self.ops.as_contig(cast(Any, values), dtype="float32"))


@final
class SingleEncoderModel(EncoderNgrams):
    """The model of `spacy-weak.EncoderNgrams.v1`: one sentence encoder, and no added features.

    It equals a cascade's last stage, so it predicts with that code and can be exported.
    """

    @property
    def encoder(self) -> SentenceEncoder:
        """The model's frozen sentence encoder, which must already be loaded."""
        return self.get_shim(0).encoder

    @property
    def stages(self) -> CascadePredictor:
        """A `CascadePredictor` whose only stage is this model's head."""
        return CascadePredictor(None, None, self.head, self.vocabulary)

    def predict_logits(self, texts: list[str]) -> Array:
        """Encode `texts`, and return the linear head's logits: (text_count, label_count)."""
        return self.stages.predict(texts, self.encoder.make_window_encoder(self.device))[0]

    def get_cascade(self) -> EncodedCascade:
        """Return the one-stage cascade, with its encoder on this model's device."""
        return attach_encoder(self.stages, self.encoder, self.device)

    def get_export_kind(self, labels: LabelSet, lang: str) -> str:
        """Return the name of the encoder-based standalone export format.

        First set zero-shot weights if unfitted. Raise InputError if ONNX export is unsupported.
        """
        labels.require_labels()
        self.initialize_weights(labels, lang)
        check_onnx_support(self.encoder)
        return ENCODER_KIND

    def export_weights(self) -> ExportedWeights:
        """Return the ONNX encoder, tokenizer, n-gram vocabulary and head of an export."""
        return export_cascade(self.stages, self.encoder)
