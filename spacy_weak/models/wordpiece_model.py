"""The fast model: a table of logits per subword token, distilled from an encoder."""

import zlib
from functools import cached_property
from typing import Any, Self, cast

from spacy.tokens import Doc
from thinc.api import NumpyOps, Optimizer

from ..algorithms.decomposition import compute_lsa
from ..algorithms.pseudo_labels import PseudoLabels
from ..encoders.protocols import TextEncoder
from ..errors import InputError
from ..features.corpus_features import CorpusFeatures
from ..features.ngram_counts import count_ngrams
from ..inference.standalone.file_names import TABLE_KIND
from ..inference.wordpiece_table import WordPieceTable
from ..labels import LabelSet
from ..text.ngrams import HashedTfidfVocabulary
from ..utils.arrays import Array
from ..utils.limits import check_limit
from .base import DEFAULT_MAX_TEXTS, Backprop, Student, forward_texts
from .encoder_ngrams import EncoderNgrams, build_encoder_ngrams
from .exported_weights import PACKAGE_HINT, ExportedWeights
from .migrations import migrate_word_pieces
from .ngram_layer import MAX_LABELS, NgramLayer
from .trainers.wordpiece_table import compute_token_fractions, fit_table

_LSA_DIMENSIONS = 128


def build_word_pieces(
    encoder: str | None = None,
    prefix: str | None = None,
    window: int = 128,
    max_windows: int = 8,
    max_texts: int = DEFAULT_MAX_TEXTS,
) -> Student:
    """Build `spacy-weak.WordPieces.v1`. The settings are Cascade's, and affect only the fit."""
    teacher = build_encoder_ngrams(encoder, prefix, window, max_windows)
    layers: list[Any] = [NgramLayer.from_head(None), teacher]
    model = WordPieceModel(
        "word_pieces",
        forward_texts,
        layers=layers,
        params={"rows": None, "bias": None},
        attrs={"pieces": None, "weights": None, "tokenizer": None, "vocabulary_source": None},
        ops=NumpyOps(),
    )
    return model.set_max_texts(max_texts)


class WordPieceModel(Student):
    """Holds the weights of a `WordPieceTable`. The encoder is dropped after a fit."""

    reads_strings = True
    keeps_encoder = False
    discounts_boilerplate = True
    releases_gil = True

    @property
    def ngram_layer(self) -> NgramLayer:
        """The n-gram classifier layer, which has weights only in a pipeline saved in format 1."""
        return cast(NgramLayer, self.layers[0])

    @property
    def teacher(self) -> EncoderNgrams:
        """The encoder-based submodel that is distilled, and that predicts before the first fit."""
        return cast(EncoderNgrams, self.layers[1])

    @property
    def parts(self) -> tuple[str, Array, Array, Array, Array] | None:
        """The token score table's tokenizer JSON, token IDs, token weights, logits and bias.

        None if the model is unfitted or was saved in format 1.
        """
        if not self.attrs["tokenizer"]:
            return None
        return (
            zlib.decompress(self.attrs["tokenizer"]).decode(),
            self.attrs["pieces"],
            self.attrs["weights"],
            cast(Array, self.get_param("rows")),
            cast(Array, self.get_param("bias")),
        )

    @cached_property
    def _table(self) -> WordPieceTable | None:
        """The cached table of logits per subword token, or None if unfitted or in format 1."""
        return WordPieceTable(*arguments) if (arguments := self.parts) else None

    @property
    def _is_fitted(self) -> bool:
        """Whether the model has a token score table, or the n-gram classifier of format 1."""
        return bool(self.attrs["tokenizer"] or self.ngram_layer.attrs["first"])

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Return the `teacher` submodel's encoders. Raise InputError for too many labels."""
        advice = "Use the default model."
        check_limit("The fast model", len(labels.names), MAX_LABELS, "labels", advice)
        return self.teacher.get_encoders(labels, lang)

    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Set zero-shot weights on the encoder-based submodel. Do nothing after a fit."""
        if not self._is_fitted:
            self.teacher.initialize_weights(labels, lang)

    def fit(self, pseudo_labels: PseudoLabels, corpus: CorpusFeatures, seed: int) -> Array:
        """Fit the encoder-based submodel, distil it into per-token logits, and unload the encoder.

        Return the table's logits for `corpus`.
        """
        teacher = self.teacher.clone_unfitted()
        teacher_logits = teacher.fit(pseudo_labels, corpus, seed)
        table = fit_table(corpus, teacher_logits, teacher.head, seed)
        transformer = corpus.encoder.transformer
        self.set_param("rows", cast(Any, table.rows))
        self.set_param("bias", cast(Any, table.bias))
        self.attrs["pieces"] = table.token_ids
        self.attrs["weights"] = table.token_weights
        self.attrs["tokenizer"] = zlib.compress(transformer.tokenizer.to_str().encode())
        self.attrs["vocabulary_source"] = transformer.source
        self._invalidate_table()
        self.layers[:] = [NgramLayer.from_head(None), teacher.clone_unfitted()]
        self.teacher.get_shim(0).unload()
        self.device_override = corpus.device
        return self.predict_logits(list(map(corpus.with_boilerplate, corpus.texts)))

    def forward(self, texts: list[str]) -> tuple[Array, Backprop]:
        """Return logits and backprop from the token score table, or from `teacher` if unfitted.

        A pipeline of format 1 uses `ngram_layer` instead of a table.
        """
        if not self._is_fitted:
            return self.teacher.forward(texts)
        if not (table := self._table):
            (logits, _), backprop_ngrams = self.ngram_layer.begin_update(texts)
            return logits, cast(Backprop, backprop_ngrams)

        def backprop(d_logits: Array) -> list[Doc]:
            """Accumulate the gradients of the per-token logits and the bias, and return `[]`."""
            fractions = compute_token_fractions(
                table.tokenizer, texts, self.attrs["pieces"], self.attrs["weights"]
            )
            self.inc_grad("rows", fractions.T @ d_logits)
            self.inc_grad("bias", cast(Any, d_logits.sum(axis=0)))
            return []

        return table(texts), backprop

    def finish_update(self, optimizer: Optimizer) -> None:
        """Apply the gradients, and discard the cached token score table, which is now stale."""
        super().finish_update(optimizer)
        self._invalidate_table()

    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Return embeddings and logits. Once the model is fitted, the embeddings are LSA's."""
        if not self._is_fitted:
            return self.teacher.embed_and_predict(texts, lang)
        counts = count_ngrams(texts)
        ngrams = HashedTfidfVocabulary.from_counts(counts, counts.nnz).transform(counts)
        return compute_lsa(ngrams, _LSA_DIMENSIONS, seed=0), self.predict_logits(texts)

    def compute_zero_shot_logits(self, vectors: Array, labels: LabelSet, lang: str) -> Array | None:
        """Return logits from the similarity of `vectors` to label names, or None after a fit."""
        if self._is_fitted:
            return None
        return self.teacher.compute_zero_shot_logits(vectors, labels, lang)

    def get_export_kind(self, labels: LabelSet, lang: str) -> str:
        """Return the name of the standalone export format for a table of logits per token.

        Raise InputError if the model is unfitted or was saved in format 1.
        """
        if not self.attrs["tokenizer"]:
            raise InputError(
                "Expected a fast model with a table of word pieces, but this one is not fitted, or "
                f"is from an earlier version. Train it again. Or else: {PACKAGE_HINT.lower()}."
            )
        return TABLE_KIND

    def export_weights(self) -> ExportedWeights:
        """Return the tokenizer JSON and the token score table's arrays of a fitted model."""
        tokenizer, token_ids, weights, rows, bias = cast(tuple, self.parts)
        arrays = {"pieces": token_ids, "weights": weights, "rows": rows, "bias": bias}
        return ExportedWeights(tokenizer, arrays)

    def from_dict(self, message: dict[str, Any]) -> Self:
        """Load thinc's serialized state `message` in place, upgrading an older format first."""
        self._invalidate_table()
        return cast(Self, super().from_dict(migrate_word_pieces(message, self)))

    def __getstate__(self) -> Any:
        """Return the pickle state, without the cached token score table."""
        state, slots = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_table"}, slots

    def _invalidate_table(self) -> None:
        """Discard the cached `WordPieceTable`, so that it is rebuilt from the current weights."""
        vars(self).pop("_table", None)
