"""Selection of the clusters that a user's existing labels do not cover."""

import numpy as np

from ..algorithms.calibration import compute_label_mask
from ..algorithms.missing_labels import find_missing_label_groups
from ..labels import LabelSet
from ..labels.name_validation import find_catch_all_label
from ..methods.auto.method import Auto
from ..models.base import Student
from ..training.fit import run_fit
from ..training.settings import FitSettings
from ..utils.arrays import Array
from .corpus import DiscoveryCorpus


def find_uncovered_groups(corpus: DiscoveryCorpus, labels: LabelSet, model: Student) -> list[Array]:
    """Fit `model` without a teacher, and return the rows of each cluster that fits no label."""
    labels = labels.to_model_order()
    settings = FitSettings(
        model=model,
        method=Auto(teacher_texts=0),
        output_labels=labels,
        lang=corpus.lang,
        clean=False,
        oracle=None,
        budget=None,
        seed=corpus.seed,
        device=str(corpus.device),
    )
    scorer = run_fit(settings, corpus.texts, (), None).scorer
    _, scores = scorer.embed_and_score(corpus.texts)
    leaves = np.flatnonzero(labels.taxonomy.is_leaf[: len(labels.labels)])
    named_leaves = leaves[leaves != find_catch_all_label(labels)]
    return find_missing_label_groups(
        corpus.points,
        scorer.zero_shot_scorer(corpus.embeddings)[:, named_leaves],
        scores[:, named_leaves],
        ~compute_label_mask(scores, labels)[:, named_leaves].any(axis=1),
        corpus.seed,
        high_recall=True,
    )
