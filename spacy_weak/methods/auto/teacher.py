"""Teachers: models other than the encoder, which label a sample of the corpus."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from ...algorithms.prior_correction import standardize
from ...algorithms.sample_selection import select_representatives
from ...encoders.cloze_templates import MULTI_MASK_PATTERN
from ...encoders.label_templates import format_hypothesis, has_label_templates
from ...encoders.mask_encoder import MaskEncoder
from ...encoders.zero_shot_classifier import (
    ENGLISH_CLASSIFIER,
    MULTILINGUAL_CLASSIFIER,
    TEACHER_VARIABLE,
    ZeroShotClassifier,
)
from ...errors import InputError
from ...utils.arrays import Array
from ..task import Task
from .evidence import Evidence
from .evidence_sources import iter_mask_evidence
from .hyperparameters import Hyperparameters

_DISABLED_VALUES = ("off", "0", "false", "no")
# A label's mean score is partly bias and partly class size, so half of it is removed.
_BIAS_FRACTION = 0.5
# A budget: k-means runs on at most this many texts.
_MAX_CLUSTERED_TEXTS = 10_000


@dataclass(frozen=True)
class TeacherSettings:
    """The `teacher_*` settings of `Auto`.

    max_texts (int): The maximum size of a teacher's sample.
    max_pairs (int): The maximum number of (text, hypothesis) pairs for the classifier.
    classifier (str | None): The zero-shot classifier. None selects the default, if there is one.
    masked_lm (str | None): A masked language model to use as a second teacher.
    """

    max_texts: int
    max_pairs: int
    classifier: str | None
    masked_lm: str | None


def query_teachers(
    task: Task, settings: TeacherSettings, params: Hyperparameters
) -> Iterator[Evidence]:
    """Yield the labels that each teacher, a pretrained zero-shot model, gives to a sample of texts.

    Yield nothing if `settings.max_texts` is 0, or if at least half of the texts are examples. A
    default teacher that cannot be loaded is skipped with a warning.
    """
    # A teacher adds nothing if half of the texts or more are examples.
    if not settings.max_texts or 2 * len(task.known) >= len(task.texts):
        return
    if settings.masked_lm:
        yield _query_masked_lm(task, settings.masked_lm, settings.max_texts, params)
    if settings.max_pairs and (name := settings.classifier or _get_default_classifier(task)):
        try:
            yield _query_classifier(task, name, settings, params)
        except InputError as error:
            if settings.classifier:
                raise
            warnings.warn(f"Continuing without the teacher. {error}", stacklevel=2)


def _get_default_classifier(task: Task) -> str | None:
    """Return the name of the default zero-shot classifier for `task`, or None if it has none.

    Also return None if an environment variable turns the teacher off.
    """
    is_disabled = os.environ.get(TEACHER_VARIABLE, "").strip().lower() in _DISABLED_VALUES
    # With several labels per text, the classifier lowers F1 more often than it raises it.
    if is_disabled or not task.labels.exclusive:
        return None
    if task.views.lang == "en":
        return ENGLISH_CLASSIFIER
    # The multilingual model ranks labels well, but accepts a single hypothesis for most texts.
    can_rank = has_label_templates(task.views.lang) and len(task.labels.labels) > 1
    return MULTILINGUAL_CLASSIFIER if can_rank else None


def _query_classifier(
    task: Task, name: str, settings: TeacherSettings, params: Hyperparameters
) -> Evidence:
    """Score representative texts with an NLI model, each text on its most similar labels only."""
    labels, similarities = task.labels.labels, task.views.zero_shot_logits
    candidate_count = min(params.teacher_candidate_count, len(labels))
    sample_size = min(settings.max_texts, max(1, settings.max_pairs // candidate_count))
    rows, row_weights = select_sample(task, sample_size)
    named_scores = similarities[rows, : len(labels)]
    ranking = np.argsort(
        _BIAS_FRACTION * named_scores.mean(axis=0) - named_scores, axis=1, kind="stable"
    )
    candidates = ranking[:, :candidate_count]
    hypotheses = [format_hypothesis(label, task.views.lang) for label in labels]
    pairs = [
        (task.texts[row], hypotheses[column])
        for row, columns in zip(rows, candidates, strict=True)
        for column in columns
    ]
    classifier = ZeroShotClassifier(
        name, "teacher_classifier", params.teacher_max_tokens, task.views.device
    )
    log_odds = classifier.compute_log_odds(pairs).reshape(candidates.shape)
    logits = np.full((len(rows), similarities.shape[1]), -np.inf, np.float32)
    np.put_along_axis(logits, candidates, log_odds, axis=1)
    # "No label" is the top column if every hypothesis has a probability below one half.
    logits[:, len(labels) :] = 0
    scores = softmax(logits - _BIAS_FRACTION * _compute_mean_logits(logits), axis=1)
    return Evidence(
        "zero-shot classifier", scores, 1, rows, is_random=True, row_weights=row_weights
    )


def _compute_mean_logits(logits: Array) -> Array:
    """Return each label's mean row-centred logit, (label_count,), ignoring entries of -inf."""
    scored = np.ma.masked_invalid(logits)
    centered = scored - scored.mean(axis=1, keepdims=True)
    # One added row of zeros keeps a rarely scored label's mean near 0.
    row_counts = (centered.count(axis=0) + 1).astype(np.float32)
    return centered.filled(0).sum(axis=0, dtype=np.float32) / row_counts


def select_sample(task: Task, size: int) -> tuple[Array, Array]:
    """Return the rows of `size` representative texts, and their weights, whose mean is 1.

    The sample depends on neither the seed nor the labels, so a refit reuses cached answers.
    """
    rows = replace(task, seed=0).sample_rows(max(size, _MAX_CLUSTERED_TEXTS))
    indices, cluster_sizes = select_representatives(task.views.sentences[rows], size)
    return rows[indices], cluster_sizes / cluster_sizes.mean()


def _query_masked_lm(task: Task, name: str, max_texts: int, params: Hyperparameters) -> Evidence:
    """Score a random sample by how well each label fills the masks of a cloze prompt."""
    rows = task.sample_rows(max_texts)
    model = MaskEncoder.load(name, "teacher_encoder", MULTI_MASK_PATTERN, params.teacher_max_tokens)
    states = model.encode_corpus([task.texts[row] for row in rows], task.views.device)
    masks = iter_mask_evidence(model, states, task.views.zero_shot_logits[rows], task.labels)
    scores: Array = standardize(np.sum([mask.weight * mask.scores for mask in masks], axis=0))
    return Evidence("prompt", softmax(params.inverse_temperature * scores, axis=1), 1, rows)
