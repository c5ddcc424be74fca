"""The accurate model: two sentence encoders, a prompt's masks and n-grams under one head."""

from ..encoders.cloze_templates import MULTI_MASK_PATTERN, check_pattern
from ..encoders.mask_encoder import MaskEncoder
from ..encoders.masked_lm import ENGLISH_MASKED_LM
from ..encoders.protocols import TextEncoder
from ..errors import check_range
from ..features.corpus_features import build_dense_blocks, concatenate_blocks
from ..labels import LabelSet
from ..utils.arrays import Array
from .base import Student
from .encoder_ngrams import EncoderNgrams, build_sentence_shim
from .encoder_shim import EncoderShim

_ENGLISH_SECOND_ENCODER = "sentence-transformers/all-mpnet-base-v2"
_SECOND_WINDOW_TOKENS = 128


def build_several_views(
    *,
    encoder: str | None = None,
    prefix: str | None = None,
    window: int = 128,
    max_windows: int = 8,
    second_encoder: str | None = None,
    prompt_encoder: str | None = None,
    pattern: str = MULTI_MASK_PATTERN,
    max_tokens: int = 256,
    max_texts: int = 10_000,
) -> Student:
    """Build `spacy-weak.SeveralViews.v1`. The first four settings are EncoderNgrams's.

    second_encoder (str | None): A sentence encoder that reads each text's first window.
    prompt_encoder (str | None): A masked language model. Only English has defaults for these.
    pattern (str): A cloze template. Each of its masks adds a block of features.
    max_tokens (int): Tokens per text, including the pattern.
    max_texts (int): The size of the random sample that a fit uses.
    """
    check_range("the model", "max_tokens", max_tokens, 16, 8192)
    prompt_settings = {
        "pattern": check_pattern(pattern, several_masks=True),
        "max_tokens": max_tokens,
    }
    model = SeveralViews.from_shims(
        [
            build_sentence_shim(encoder, prefix, window, max_windows),
            build_sentence_shim(second_encoder, None, _SECOND_WINDOW_TOKENS, 1, "second_encoder"),
            EncoderShim(
                MaskEncoder, prompt_encoder, {"setting": "prompt_encoder", **prompt_settings}
            ),
        ]
    )
    return model.set_max_texts(max_texts)


class SeveralViews(EncoderNgrams):
    """An EncoderNgrams model whose dense features come from up to three encoders."""

    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Load the main encoder, and any second sentence encoder and masked language model."""
        defaults = (_ENGLISH_SECOND_ENCODER, ENGLISH_MASKED_LM) if lang == "en" else (None, None)
        extra_encoders = (self.get_shim(index).load(name) for index, name in enumerate(defaults, 1))
        return [*super().get_encoders(labels, lang), *filter(None, extra_encoders)]

    def compute_dense_features(self, texts: list[str], cached: bool = False) -> Array:
        """Concatenate all encoders' vectors. Before a fit, return only the main encoder's."""
        embeddings = super().compute_dense_features(texts, cached)
        # Until a fit succeeds, the head is zero-shot and reads the first encoder alone.
        if len(self.head.dense) == embeddings.shape[1]:
            return embeddings
        blocks = [embeddings, *(self.encode_with_shim(index, texts, cached) for index in (1, 2))]
        return concatenate_blocks(
            build_dense_blocks([block for block in blocks if block is not None])
        )
