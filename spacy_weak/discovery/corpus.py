"""The texts in which labels are discovered: a cleaned sample without non-answers."""

import random
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import torch
from sklearn.feature_extraction.text import TfidfTransformer

from ..algorithms.clustering import reduce_dimensions
from ..algorithms.decomposition import center_and_normalize, compute_lsa
from ..encoders.script_validation import require_supported_script
from ..encoders.sentence_encoder import SentenceEncoder
from ..errors import InputError
from ..features.boilerplate_detection import find_boilerplate
from ..features.privacy_filter import is_public
from ..labels import Label
from ..text.cleaning import Cleaner
from ..utils.arrays import Array
from .label_cluster import LabelCluster
from .non_answers import find_non_answers
from .phrases import HANDLE, PhraseExtractor, PhraseIndex

MIN_TEXTS = 10
MAX_TEXTS = 5000
_TYPICAL_TEXT_COUNT = 5
_LSA_DIMENSIONS = 100
_LSA_WEIGHT = 0.4
_POINT_DIMENSIONS = 128
# A handle in this fraction of the texts, and in this many, could form a cluster.
_MIN_HANDLE_FRACTION = 0.005
_MIN_HANDLE_COUNT = 5


@dataclass(frozen=True, kw_only=True)
class DiscoveryCorpus:
    """Aligned columns with one row per distinct cleaned text, in random order.

    raw_texts (list[str]): One input text for each cleaned text.
    shares (Array): (text_count,), each row's fraction of the input. Non-answers are the remainder.
    embeddings (Array): (text_count, width), as the encoder returns them.
    """

    texts: list[str]
    raw_texts: list[str]
    shares: Array
    embeddings: Array
    encoder: SentenceEncoder
    device: torch.device
    lang: str
    seed: int

    @classmethod
    def from_counts(
        cls,
        counts: Counter[str],
        encoder: SentenceEncoder,
        *,
        device: torch.device,
        lang: str,
        seed: int,
    ) -> DiscoveryCorpus:
        """Sample, clean and encode the texts of `counts`, which has each text's occurrences."""
        is_public_word = partial(is_public, transformer=encoder.transformer)
        cleaner = Cleaner(lang, find_boilerplate(counts, is_public_word)[0])
        weights = Counter[str]()
        raw_texts: dict[str, str] = {}
        for raw_text, weight in _sample_texts(counts, seed).items():
            weights[text := cleaner(raw_text)] += weight
            raw_texts.setdefault(text, raw_text)
        texts = list(filter(None, weights))
        require_text_count(len(texts))
        require_supported_script(texts, encoder.transformer, lang)
        embeddings = encoder.encode_corpus(texts, device)
        encode = partial(encoder.encode_corpus, device=device)
        rows = np.flatnonzero(~find_non_answers(texts, embeddings, encode, lang))
        require_text_count(len(rows))
        texts = [texts[row] for row in rows]
        return cls(
            texts=texts,
            raw_texts=[raw_texts[text] for text in texts],
            shares=np.array([weights[text] for text in texts]) / weights.total(),
            embeddings=embeddings[rows],
            encoder=encoder,
            device=device,
            lang=lang,
            seed=seed,
        )

    @cached_property
    def vectors(self) -> Array:
        """The centred unit embeddings, without the mean effect of each frequent handle.

        Deleting the handles instead would make the fit that follows encode each text again.
        """
        indicators = np.ones((len(self.texts), len(self._handle_rows) + 1), np.float32)
        for column, rows in enumerate(self._handle_rows.values()):
            indicators[:, column] = np.isin(np.arange(len(self.texts)), rows)
        effects = np.linalg.lstsq(indicators, self.embeddings)[0]
        return center_and_normalize(self.embeddings - indicators @ effects)

    @cached_property
    def phrases(self) -> PhraseIndex:
        """The phrases of `texts`. The name in a frequent handle is excluded, even without `@`."""
        return PhraseIndex(self.texts, PhraseExtractor(self.lang, self._handle_rows))

    @cached_property
    def points(self) -> Array:
        """The unit vectors to cluster, which combine `vectors` with an LSA of the words."""
        is_word = np.array([" " not in term for term in self.phrases.terms])
        tfidf = TfidfTransformer().fit_transform(self.phrases.occurrences[:, is_word])
        lsa = compute_lsa(tfidf.astype(np.float32), _LSA_DIMENSIONS, self.seed)
        return reduce_dimensions(np.hstack([self.vectors, _LSA_WEIGHT * lsa]), _POINT_DIMENSIONS)

    @cached_property
    def _handle_rows(self) -> dict[str, list[int]]:
        """The rows of the texts that contain each frequent handle, by its lower-case name."""
        handle_rows: dict[str, list[int]] = {}
        for row, text in enumerate(self.texts):
            for name in dict.fromkeys(HANDLE.findall(text.lower())):
                handle_rows.setdefault(name, []).append(row)
        min_count = max(_MIN_HANDLE_COUNT, _MIN_HANDLE_FRACTION * len(self.texts))
        return {name: rows for name, rows in handle_rows.items() if len(rows) >= min_count}

    def sort_by_centrality(self, rows: Array) -> Array:
        """Return `rows` in descending order of their texts' similarity to their mean."""
        points = self.points[rows]
        return rows[np.argsort(-points @ points.mean(axis=0), kind="stable")]

    def build_cluster(self, label: Label, rows: Array, share_scale: float = 1) -> LabelCluster:
        """Return `label` with the typical texts of `rows`, and their share times `share_scale`."""
        typical_rows = self.sort_by_centrality(rows)[:_TYPICAL_TEXT_COUNT]
        return LabelCluster(
            name=label.name,
            description=label.description,
            keywords=list(label.keywords),
            share=float(self.shares[rows].sum() * share_scale),
            typical_texts=[self.raw_texts[row] for row in typical_rows],
        )


def require_text_count(text_count: int) -> None:
    """Raise an `InputError` if `text_count` distinct texts are too few to cluster."""
    if text_count < MIN_TEXTS:
        raise InputError(
            f"Expected at least {MIN_TEXTS} distinct texts to discover labels in, not counting "
            f'non-answers such as "n/a", but got {text_count}. Check that this is the text '
            "column, or write the labels yourself."
        )


def _sample_texts(counts: Counter[str], seed: int) -> dict[str, int]:
    """Return at most `MAX_TEXTS` distinct texts in random order, with their counts in the sample.

    The sample of a larger corpus is of occurrences, so that frequent texts keep their share.
    """
    rng = random.Random(seed)
    # The order of the input must not change the result.
    texts = sorted(counts)
    if len(texts) <= MAX_TEXTS:
        return {text: counts[text] for text in rng.sample(texts, len(texts))}
    return Counter(rng.sample(texts, MAX_TEXTS, counts=[counts[text] for text in texts]))
