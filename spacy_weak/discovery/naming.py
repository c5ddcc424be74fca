"""Names, keywords and descriptions for clusters, from the phrases of their texts."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import chain, count, islice

import numpy as np

from ..algorithms.decomposition import center_and_normalize
from ..encoders.label_templates import get_label_templates
from ..features.ngram_counts import count_ngrams
from ..features.privacy_filter import find_shareable_ngrams, is_public
from ..labels import Label, normalize_name
from ..utils.arrays import Array, normalize_l2
from .corpus import DiscoveryCorpus
from .label_cluster import LabelCluster

_MAX_KEYWORDS = 8
_DESCRIPTION_PHRASE_COUNT = 4
# Encoding the candidates takes most of the time, so the clusters share this number of them.
_CANDIDATE_BUDGET = 400
_MIN_CANDIDATES, _MAX_CANDIDATES = 6, 30
# A candidate's score is the cosine between its embedding and the cluster's, plus these weights
# times its log distinctiveness, the log rate at which it ends a clause, and a multi-word flag.
_DISTINCTIVENESS_WEIGHT = 0.08
_FINAL_RATE_WEIGHT = 0.06
_MULTI_WORD_BONUS = 0.12
# A name gets a second phrase if its first has a lower cosine than this, and the second has at
# least this fraction of that cosine.
_MIN_SINGLE_PHRASE_COSINE = 0.45
_MIN_SECOND_PHRASE_RATIO = 0.75
# Words with this many equal leading characters count as forms of one word.
_STEM_LENGTH = 5


@dataclass(frozen=True)
class _Candidate:
    """A lower-case phrase, its score as a cluster's name, and its cosine with that cluster."""

    phrase: str
    score: float
    cosine: float


def name_clusters(
    corpus: DiscoveryCorpus, groups: list[Array], reserved_names: Collection[str] = ()
) -> list[LabelCluster]:
    """Return a label for each cluster, with a name unlike the others and `reserved_names`.

    groups (list[Array]): Each cluster's rows in `corpus`. Earlier clusters are named first.
    """
    is_shareable = _find_shareable_phrases(corpus)
    rankings = [corpus.phrases.rank_terms(rows) for rows in groups]
    rankings = [
        (terms[is_shareable[terms]], scores[is_shareable[terms]]) for terms, scores in rankings
    ]
    used_stems = {_get_stems(normalize_name(name)) for name in reserved_names}
    template = get_label_templates(corpus.lang)[:3][-1]
    clusters = []
    for rows, (terms, _), candidates in zip(
        groups, rankings, _score_candidates(corpus, groups, rankings), strict=True
    ):
        name = next(
            name
            for name in _iter_names(corpus, candidates)
            if _get_stems(normalize_name(name)) not in used_stems
        )
        used_stems.add(_get_stems(normalize_name(name)))
        phrases = _iter_novel_phrases([candidate.phrase for candidate in candidates])
        summary = list(map(corpus.phrases.get_spelling, islice(phrases, _DESCRIPTION_PHRASE_COUNT)))
        keywords = islice(_iter_novel_phrases(corpus.phrases.terms[terms].tolist()), _MAX_KEYWORDS)
        description = template.format(", ".join(summary)) if summary else ""
        label = Label(name, description, tuple(map(corpus.phrases.get_spelling, keywords)))
        clusters.append(corpus.build_cluster(label, rows))
    return clusters


def _find_shareable_phrases(corpus: DiscoveryCorpus) -> Array:
    """Return a (term_count,) mask of the phrases that a saved pipeline may contain.

    Each word must be in the encoder's vocabulary, or pass the privacy filter of a fit.
    """
    transformer = corpus.encoder.transformer
    shareable_hashes = find_shareable_ngrams(corpus.texts, transformer)

    def is_shareable(words: list[str]) -> Array:
        """Return a (word_count,) mask of the words that reveal nothing about one text."""
        ngrams = count_ngrams(words)
        ngrams.data = np.isin(ngrams.indices, shareable_hashes).astype(np.float32)
        return is_public(words, transformer) | (np.ravel(ngrams.sum(axis=1)) > 0)

    return corpus.phrases.build_term_mask(is_shareable)


def _score_candidates(
    corpus: DiscoveryCorpus, groups: list[Array], rankings: list[tuple[Array, Array]]
) -> Iterator[list[_Candidate]]:
    """Yield each cluster's candidate names, best first.

    rankings (list[tuple]): For each cluster, the result of `TermIndex.rank_terms`.
    """
    index = corpus.phrases
    limit = np.clip(_CANDIDATE_BUDGET // max(1, len(groups)), _MIN_CANDIDATES, _MAX_CANDIDATES)
    shortlists = []
    for terms, scores in rankings:
        priors = {
            phrase: _compute_prior(phrase, score, index.get_final_rate(phrase))
            for phrase, score in zip(index.terms[terms].tolist(), scores.tolist(), strict=True)
        }
        shortlists.append(sorted(priors.items(), key=lambda item: -item[1])[:limit])
    phrases = sorted({phrase for shortlist in shortlists for phrase, _ in shortlist})
    vectors = {}
    if phrases:
        embeddings = corpus.encoder.encode(phrases, corpus.device)
        vectors = dict(zip(phrases, center_and_normalize(embeddings), strict=True))
    for rows, shortlist in zip(groups, shortlists, strict=True):
        centre = normalize_l2(corpus.vectors[rows].mean(axis=0, keepdims=True))[0]
        cosines = [float(vectors[phrase] @ centre) for phrase, _ in shortlist]
        candidates = (
            _Candidate(phrase, prior + cosine, cosine)
            for (phrase, prior), cosine in zip(shortlist, cosines, strict=True)
        )
        yield sorted(candidates, key=lambda candidate: -candidate.score)


def _compute_prior(phrase: str, distinctiveness: float, final_rate: float) -> float:
    """Return the part of a candidate name's score that needs no embedding."""
    score = _DISTINCTIVENESS_WEIGHT * np.log(distinctiveness)
    score += _FINAL_RATE_WEIGHT * np.log(final_rate)
    return score + _MULTI_WORD_BONUS if " " in phrase else score


def _iter_names(corpus: DiscoveryCorpus, candidates: list[_Candidate]) -> Iterator[str]:
    """Yield possible names for one cluster without end, best first."""
    phrases = [candidate.phrase for candidate in candidates]
    spellings = list(map(corpus.phrases.get_spelling, phrases))
    second_phrases = list(_iter_novel_phrases(phrases))[1:]
    pairs = [f"{spellings[0]} & {corpus.phrases.get_spelling(other)}" for other in second_phrases]
    if pairs:
        first, second = candidates[0], candidates[phrases.index(second_phrases[0])]
        is_second_close = second.cosine >= _MIN_SECOND_PHRASE_RATIO * first.cosine
        if first.cosine < _MIN_SINGLE_PHRASE_COSINE and is_second_close:
            yield pairs[0]
    yield from chain(spellings[:2], pairs, spellings[2:])
    yield from (f"topic {number}" for number in count(1))


def _iter_novel_phrases(phrases: list[str]) -> Iterator[str]:
    """Yield each of `phrases` that shares no word stem with one that was yielded before."""
    seen_stems: set[str] = set()
    for phrase in phrases:
        if seen_stems.isdisjoint(stems := _get_stems(phrase)):
            seen_stems |= stems
            yield phrase


def _get_stems(phrase: str) -> frozenset[str]:
    """Return the leading characters of each word of `phrase`, without a plural ending."""
    return frozenset(word.removesuffix("s")[:_STEM_LENGTH] for word in phrase.split())
