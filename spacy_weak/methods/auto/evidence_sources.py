"""The evidence that a task contains: label similarities, examples and pattern matches."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from ...algorithms.agreement import compute_correlations
from ...algorithms.prior_correction import standardize
from ...encoders.cloze_templates import make_verbalizer
from ...encoders.protocols import MaskFillingEncoder
from ...features.corpus_features import CorpusFeatures
from ...io.review_sheet import SEARCH, TEACH
from ...labels import LabelSet
from ...utils.arrays import Array
from ..task import Task
from .evidence import Evidence
from .hyperparameters import Hyperparameters


def iter_similarity_evidence(
    features: CorpusFeatures, params: Hyperparameters
) -> Iterator[Evidence]:
    """Yield label similarities from each sentence encoder, and from each mask of a prompt."""
    main_logits = features.zero_shot_logits
    yield make_encoder_evidence(main_logits, features.labels, params)
    for encoder, encoding in zip(features.encoders[1:], features.encodings[1:], strict=True):
        if isinstance(encoder, MaskFillingEncoder):
            yield from iter_mask_evidence(encoder, encoding, main_logits, features.labels)
        else:
            logits = features.select_encoder(encoder).zero_shot_logits
            yield Evidence("second encoder", standardize(logits), 1)


def make_encoder_evidence(logits: Array, labels: LabelSet, params: Hyperparameters) -> Evidence:
    """Wrap the main encoder's zero-shot `logits`, (text_count, column_count), as `Evidence`."""
    prototype_fraction = fmean(bool(label.prototypes) for label in labels.labels)
    return Evidence(
        "encoder",
        standardize(logits),
        weight=1,
        unmatched_mask=find_unmatched_labels(logits, len(labels.labels), params),
        reliability=params.prototype_reliability**prototype_fraction,
    )


def find_unmatched_labels(logits: Array, named_count: int, params: Hyperparameters) -> Array:
    """Mark the labels whose most similar texts score low, both absolutely and among the labels.

    If all labels score low, the encoder cannot read the names, and none is marked.

    logits (Array): (text_count, column_count), where 0 is the level of "no label". The first
        `named_count` columns are named labels. The result has shape (column_count,).
    """
    # A quarter of the texts that the label would have among balanced classes.
    top_count = max(2, len(logits) // (4 * named_count))
    peaks = np.sort(logits[:, :named_count], axis=0)[-top_count:].mean(axis=0)
    threshold = min(params.max_unmatched_logit, np.median(peaks) - params.min_unmatched_gap)
    return np.pad(peaks < threshold, (0, logits.shape[1] - named_count))


def iter_mask_evidence(
    model: MaskFillingEncoder, states: Array, encoder_logits: Array, labels: LabelSet
) -> Iterator[Evidence]:
    """Yield each mask's label scores, weighted by their squared correlation with the encoder's.

    A mask whose prompt does not suit the task is uncorrelated, and gets no weight.

    states (Array): (text_count, mask_count, hidden_size).
    encoder_logits (Array): (text_count, label_count), possibly with a "no label" column.
    """
    label_count = len(labels.labels)
    padding = ((0, 0), (0, encoder_logits.shape[1] - label_count))
    for name, logits in model.compute_mask_logits(states, make_verbalizer(labels)).items():
        # A word's frequency and subword count shift and scale its logits, so normalize per label.
        centered = standardize(logits - logits.mean(axis=0))
        scores = standardize(centered / centered.std(axis=0).clip(np.finfo("f").eps))
        correlation = compute_correlations([encoder_logits[:, :label_count], scores])[0, 1]
        yield Evidence(name, np.pad(scores, padding), max(0, correlation) ** 2)


def iter_example_evidence(task: Task, params: Hyperparameters) -> Iterator[Evidence]:
    """Yield the labelled examples as up to three `Evidence` groups, by how they were selected.

    Examples with the purpose "teach" update the class priors, as an oracle's answers do. Those
    with the purpose "search" do not, because of selection bias.
    """
    example_texts = task.texts[: len(task.known)]
    purposes = np.array([task.purposes.get(text, "") for text in example_texts], str)
    for purpose in ("", TEACH, SEARCH):
        rows = np.flatnonzero(purposes == purpose)
        evidence = make_answer_evidence("examples", rows, task.known[rows], params)
        if not purpose:
            yield evidence
        elif len(rows):
            yield replace(evidence, representativeness=float(purpose == TEACH), is_targeted=True)


def iter_pattern_evidence(task: Task) -> Iterator[Evidence]:
    """Yield one `Evidence` with the labels of the texts that match a pattern, if there are any.

    A pattern such as an error code need not generalize to similar texts. So `is_certain` is false,
    and the labels are used only if they pass the same agreement test as a zero-shot model's.
    """
    if len(rows := task.pattern_rows):
        targets = np.array([task.pattern_targets[task.texts[row]] for row in rows])
        yield Evidence("rules", targets, 1, rows)


def iter_earlier_model_evidence(task: Task, params: Hyperparameters) -> Iterator[Evidence]:
    """In a warm start, yield the earlier model's scores as noisy answers.

    In total, they weigh as much as `task.earlier_answer_count` examples. If that is 0, they only
    show which labels are used.
    """
    if len(rows := np.flatnonzero([text in task.earlier_targets for text in task.texts])):
        targets = np.array([task.earlier_targets[task.texts[row]] for row in rows])
        weight = params.example_weight * min(1, task.earlier_answer_count / len(rows))
        yield Evidence(
            "earlier model",
            targets,
            weight,
            rows,
            representativeness=float(weight > 0),
            is_earlier_model=True,
        )


def make_answer_evidence(
    name: str, rows: Array, targets: Array, params: Hyperparameters
) -> Evidence:
    """Wrap labels from examples or an oracle as `Evidence` that overrides later predictions.

    Users often choose the same number of examples for each label. So the answers have full weight
    in the class priors only if a chi-squared test rejects equal counts.

    targets (Array): (len(rows), label_count).
    """
    counts = targets.sum(axis=0)
    degrees_of_freedom = max(1, targets.shape[1] - 1)
    chi_squared = ((counts - counts.mean()) ** 2).sum() / (counts.mean() or 1)
    critical_value = degrees_of_freedom + params.min_z_score * np.sqrt(2 * degrees_of_freedom)
    return Evidence(
        name,
        targets,
        params.example_weight,
        rows,
        is_certain=True,
        representativeness=min(1, float(chi_squared / critical_value) ** 2),
    )
