"""Detection of non-answers: short texts such as "n/a" and "no comment", which have no topic."""

from collections.abc import Callable

import numpy as np

from ..utils.arrays import Array
from .phrases import PhraseExtractor

_MAX_CHARACTERS = 40
# The multilingual encoder embeds a translation near its original, so these serve every language.
_NON_ANSWERS = (
    *("n/a", "none", "no", "nothing", "nothing to add", "nothing else", "no comment"),
    *("no comments", "not applicable", "no answer", "I don't know", "not sure", "no idea"),
    *("can't think of anything", "nothing comes to mind", "see above", "same as above", "nil"),
    *("no thanks", "ok", "yes", "test"),
)
# Relative to the mean cosine distance between the non-answers and the corpus.
_MAX_RELATIVE_DISTANCE = 0.35


def find_non_answers(
    texts: list[str], embeddings: Array, encode: Callable[[list[str]], Array], lang: str
) -> Array:
    """Return a (text_count,) mask of the texts without content words or close to a non-answer.

    embeddings (Array): (text_count, width), the unit vectors that `encode` returns for `texts`.
    """
    extractor = PhraseExtractor(lang)
    is_short = np.array([len(text) <= _MAX_CHARACTERS for text in texts])
    is_empty = np.array([not extractor.has_content(text) for text in texts])
    if not is_short.any():
        return is_empty
    distances = 1 - embeddings @ encode(list(_NON_ANSWERS)).T
    return is_empty | is_short & (distances.min(axis=1) < _MAX_RELATIVE_DISTANCE * distances.mean())
