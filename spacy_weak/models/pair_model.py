"""The model for pairs: a frozen NLI model and hashed n-grams under one head."""

from collections.abc import Callable

from spacy.tokens import Doc

from ..encoders.label_similarity import ZeroShotScorer
from ..encoders.pair_encoder import ENGLISH_PAIR_ENCODER, PairEncoder, require_label_relations
from ..encoders.protocols import TextEncoder
from ..errors import InputError, check_range
from ..labels import LabelSet
from ..pairs import get_pair_text, join_pair, require_pairs
from ..utils.arrays import Array
from .base import Backprop, Student
from .encoder_ngrams import EncoderNgrams
from .encoder_shim import EncoderShim
from .trainers.linear_head import build_zero_shot_head


def build_pairs(
    encoder: str | None = None, max_tokens: int = 256, max_texts: int = 5000
) -> Student:
    """Build `spacy-weak.Pairs.v1`. Nothing is loaded until it is used.

    encoder (str | None): Hub name or directory of an NLI model. Only English has a default.
    max_tokens (int): Tokens per pair.
    max_texts (int): The size of the sample of pairs that a fit uses.
    """
    check_range("the model", "max_tokens", max_tokens, 16, 8192)
    model = Pairs.from_shims([EncoderShim(PairEncoder, encoder, {"max_tokens": max_tokens})])
    return model.set_max_texts(max_texts)


class Pairs(EncoderNgrams):
    """An EncoderNgrams model for text pairs, each joined into one string."""

    reads_pairs = True

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Return the NLI pair encoder in a list, validating `labels` and loading it if needed."""
        return [self._load_encoder(labels, lang)]

    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Set zero-shot weights from the labels' NLI relations, unless the model has weights."""
        if not self.has_param("bias"):
            require_label_relations(labels)
            encoder = self._load_encoder(labels.to_model_order(), lang)
            probe = encoder.encode([join_pair("a", "a")], self.device)
            scorer = ZeroShotScorer.from_label_scoring_encoder(encoder, probe.shape[1])
            self._set_head(build_zero_shot_head(scorer))

    def get_text(self, doc: Doc) -> str:
        """Return the Doc's two texts, joined into one string."""
        return get_pair_text(doc)

    def forward(self, texts: list[str]) -> tuple[Array, Backprop]:
        """Check that each text is a joined pair, then return logits and a backprop callback."""
        require_pairs(texts)
        return super().forward(texts)

    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Check that each text is a joined pair, then return dense features and logits."""
        require_pairs(texts)
        return super().embed_and_predict(texts, lang)

    def make_variant_predictor(self, doc: Doc) -> Callable[[list[Doc]], Array]:
        """Check that `doc` is a pair, and return a function from its edited copies to logits.

        The copies are not checked, because an edit can delete the separator between the texts.
        """
        require_pairs([doc.text])
        return lambda docs: self.compute_activations([variant.text for variant in docs]).logits

    def compute_zero_shot_logits(self, vectors: Array, labels: LabelSet, lang: str) -> Array | None:
        """Return the NLI model's label logits from `vectors`. `labels` and `lang` are unused."""
        encoder = self.get_shim(0).encoder
        return ZeroShotScorer.from_label_scoring_encoder(encoder, vectors.shape[1])(vectors)

    def _load_encoder(self, labels: LabelSet, lang: str) -> PairEncoder:
        """Return the pair encoder, loading it if needed.

        Raise an InputError unless the labels are flat, exclusive and without `other`, or if no
        encoder is named for a language other than English.
        """
        if not labels.exclusive or labels.other is not None or not labels.taxonomy.is_flat:
            raise InputError(
                "Expected exactly one label a pair, but `exclusive` is false, `other` is set or "
                "the labels have parents. Change those settings."
            )
        default_name = ENGLISH_PAIR_ENCODER if lang == "en" else None
        if encoder := self.get_shim(0).load(default_name, labels=labels):
            return encoder
        raise InputError(
            f"The pair model reads English by default, but the language is {lang!r}. Set its "
            "`encoder` to an entailment model for that language."
        )
