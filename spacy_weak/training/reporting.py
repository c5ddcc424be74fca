"""The last step of a fit: build its report, and the metadata that is saved with the model."""

from dataclasses import replace

import numpy as np

from ..algorithms.calibration import compute_label_mask
from ..algorithms.pseudo_labels import PseudoLabels
from ..algorithms.top_k_scores import to_dense
from ..features.corpus_features import CorpusFeatures
from ..features.drift import WordProfile
from ..features.fingerprints import FingerprintSet
from ..labels.name_validation import find_duplicate_labels, find_uninformative_labels
from ..models.text_scorer import TextScorer
from ..oracles.descriptions import DescriptionOutcome
from ..report.corpus_analysis import CorpusAnalysis
from ..report.fit_report import FitReport
from ..report.oracle_report import OracleReport
from ..utils.arrays import Array
from .corpus import TrainingCorpus
from .fit_metadata import FitMetadata
from .model_training import TrainingResult
from .pseudo_labelling import LabellingResult, override_targets
from .settings import FitSettings


def build_fit_report(
    settings: FitSettings,
    corpus: TrainingCorpus,
    labelling: LabellingResult,
    training: TrainingResult,
    *,
    descriptions: DescriptionOutcome | None,
    seconds: float,
    stage_seconds: dict[str, float],
) -> FitReport:
    """Build the `FitReport`, with uncleaned texts and with `shares` in the user's label order."""
    output_labels = settings.output_labels
    predicted_mask = compute_label_mask(training.scores, settings.labels)
    weights = corpus.get_weights(corpus.find_rows(training.scored_features.texts))
    shares = (weights @ predicted_mask / (weights.sum() or 1))[output_labels.model_columns]

    oracle_report = None
    exemplified_names = corpus.example_label_names
    if session := labelling.oracle_session:
        oracle_report = OracleReport.from_session(session, labelling.query_outcome, predicted_mask)
        if descriptions:
            oracle_report = oracle_report.add_descriptions(descriptions)
        if labelling.query_outcome.is_useful:
            exemplified_names = exemplified_names | session.training_label_names
    uninformative_labels = []
    # For pairs, names such as "yes" and "no" are known relations.
    if not settings.model.reads_pairs:
        uninformative_labels = find_uninformative_labels(output_labels, exemplified_names)

    pseudo_labels = _apply_pattern_overrides(
        labelling.pseudo_labels, corpus, output_labels.exclusive
    )
    return FitReport(
        method=settings.method_name,
        texts_read=int(corpus.counts.sum()),
        texts_used=len(set(labelling.pseudo_labels.texts)),
        examples=corpus.example_count,
        shares=dict(zip(output_labels.names, shares.tolist(), strict=True)),
        fields=training.field_weights,
        seconds=seconds,
        stages=stage_seconds,
        other=output_labels.other,
        exclusive=output_labels.exclusive,
        lang=settings.lang,
        columns=settings.labels.names,
        pseudo_labels=_expand_to_raw_texts(pseudo_labels, corpus),
        ignored=corpus.boilerplate,
        oracle=oracle_report,
        meaningless=uninformative_labels,
        twins=find_duplicate_labels(output_labels, exemplified_names),
        _analysis=CorpusAnalysis(
            training.scored_features, training.scores, np.flatnonzero(weights), settings.seed
        ),
    )


def build_fit_metadata(
    report: FitReport, corpus: TrainingCorpus, features: CorpusFeatures, scorer: TextScorer
) -> FitMetadata:
    """Collect the text counts, label shares, text hashes and word profile saved with the model."""
    raw_texts = [text for row in corpus.sampled_rows for text in corpus.get_raw_texts(row)]
    metadata_table = scorer.metadata_table
    return FitMetadata(
        method=report.method,
        texts_read=report.texts_read,
        texts_used=report.texts_used,
        example_count=report.examples,
        shares=report.shares,
        pool_sizes=report.pseudo_labels.pool_sizes,
        fingerprints={
            "examples": FingerprintSet.from_texts(corpus.raw_example_texts, exact=True),
            "corpus": FingerprintSet.from_texts(raw_texts, exact=False),
        },
        word_profile=WordProfile.from_texts(raw_texts, features.shareable_ngrams),
        metadata_table=metadata_table.to_list() if metadata_table.fields else [],
        oracle_answer_count=report.oracle.learned if report.oracle else 0,
    )


def _apply_pattern_overrides(
    pseudo_labels: PseudoLabels, corpus: TrainingCorpus, exclusive: bool
) -> PseudoLabels:
    """Return `pseudo_labels` with the targets overridden for texts that match a label pattern.

    For the report only: training on them would generalize the pattern to non-matching texts.
    """
    masks = corpus.select_pattern_masks(corpus.find_rows(pseudo_labels.texts))
    old_targets = to_dense(pseudo_labels.targets[list(masks)])
    new_targets = [
        _apply_pattern_mask(targets, mask, exclusive)
        for targets, mask in zip(old_targets, masks.values(), strict=True)
    ]
    texts = [pseudo_labels.texts[index] for index in masks]
    return override_targets(pseudo_labels, texts, np.array(new_targets), weight=1)


def _apply_pattern_mask(targets: Array, mask: Array, exclusive: bool) -> Array:
    """Return one text's `targets`, overridden by the labels whose patterns match it (`mask`).

    If `exclusive`, renormalize over the matching labels, uniformly if all have target 0. Otherwise
    set each matching label to 1.

    targets, mask (Array): Shape (label_count,).
    """
    if not exclusive:
        return np.maximum(targets, mask)
    masked_targets = targets * mask
    if not masked_targets.any():
        masked_targets = mask.astype(np.float32)
    return masked_targets / masked_targets.sum()


def _expand_to_raw_texts(pseudo_labels: PseudoLabels, corpus: TrainingCorpus) -> PseudoLabels:
    """Replace each cleaned text with its raw texts, which all get its targets and weight."""
    groups = list(map(corpus.find_raw_texts, pseudo_labels.texts))
    raw_texts = [text for group in groups for text in group]
    if raw_texts == pseudo_labels.texts:
        return pseudo_labels
    indices = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    return replace(
        pseudo_labels,
        texts=raw_texts,
        targets=pseudo_labels.targets[indices],
        weights=pseudo_labels.weights[indices],
        label_issues=[
            replace(issue, text=corpus.find_raw_texts(issue.text)[0])
            for issue in pseudo_labels.label_issues
        ],
    )
