"""The third step of a fit: train the model on the pseudo-labels, and score the corpus."""

from dataclasses import dataclass, replace

import numpy as np

from ..algorithms.metadata_propagation import compute_field_weights
from ..algorithms.pseudo_labels import PseudoLabels
from ..algorithms.top_k_scores import get_max_dense_rows, needs_sparse_scores
from ..features.corpus_features import CorpusFeatures
from ..labels.scores import compute_label_scores
from ..models.metadata_table import MetadataLogitTable
from ..models.text_scorer import TextScorer
from ..text.boilerplate import Boilerplate
from ..utils.arrays import Array
from ..utils.progress import time_stage
from .corpus import TrainingCorpus
from .settings import FitSettings


@dataclass(frozen=True, kw_only=True)
class TrainingResult:
    """The fitted scorer, and its scores for the report.

    scored_features (CorpusFeatures): The texts that were scored.
    scores (Array): Shape (len(scored_features.texts), label_count).
    field_weights (dict[str, float]): The typical logit that each metadata field adds.
    """

    scorer: TextScorer
    scored_features: CorpusFeatures
    scores: Array
    field_weights: dict[str, float]


def train_model(
    settings: FitSettings,
    corpus: TrainingCorpus,
    features: CorpusFeatures,
    pseudo_labels: PseudoLabels,
    scorer: TextScorer,
) -> TrainingResult:
    """Fit `settings.model` on `pseudo_labels` in place, and return a scorer and corpus scores.

    If the method used metadata, also fit the table of logits that the metadata adds.
    """
    labels = settings.labels
    scored_features = _select_scored_features(settings, corpus, features, pseudo_labels)
    with time_stage("Training"):
        logits = settings.model.fit(pseudo_labels, scored_features, settings.seed)
        masks = corpus.select_pattern_masks(corpus.find_rows(scored_features.texts))
        scores = compute_label_scores(scorer.rules.override_logits(logits, masks), labels)
    if settings.model.discounts_boilerplate and scorer.cleaner:
        scorer = replace(scorer, cleaner=replace(scorer.cleaner, boilerplate=Boilerplate()))
    field_weights: dict[str, float] = {}
    if corpus.metadata is not None and (relations := pseudo_labels.relations) is not None:
        targets = pseudo_labels.targets
        # If the method labelled only a sample, the model's scores replace its targets.
        if pseudo_labels.texts != features.texts:
            targets = scores * (labels.taxonomy.is_leaf | (not labels.exclusive))
        table = MetadataLogitTable.fit(corpus.metadata, relations, targets, features.texts)
        scorer = replace(scorer, metadata_table=table)
        field_weights = compute_field_weights(corpus.metadata, relations, targets)
    return TrainingResult(
        scorer=scorer, scored_features=scored_features, scores=scores, field_weights=field_weights
    )


def _select_scored_features(
    settings: FitSettings,
    corpus: TrainingCorpus,
    features: CorpusFeatures,
    pseudo_labels: PseudoLabels,
) -> CorpusFeatures:
    """Return the features of the texts to score for the report.

    These are the corpus's texts, or the pseudo-labelled texts if the corpus is empty.

    If their dense scores would be too large, return a sample. The model still learns from
    every pseudo-labelled text.
    """
    if not corpus.counts.any():
        features = features.replace_texts(pseudo_labels.texts)
    text_count = len(features.texts)
    label_count = len(settings.labels.names)
    if not needs_sparse_scores(text_count, label_count):
        return features
    shuffled_rows = np.random.default_rng(settings.seed).permutation(text_count)
    return features.select_rows(np.sort(shuffled_rows[: get_max_dense_rows(label_count)]))
