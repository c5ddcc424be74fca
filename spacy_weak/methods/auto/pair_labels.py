"""Text pairs in `auto`: the NLI model's predictions, recalibrated on the examples."""

import numpy as np
from scipy.special import softmax

from ...algorithms.calibration import fit_blend
from ...algorithms.pseudo_labels import PseudoLabels
from ...encoders.pair_encoder import get_label_relations, require_label_relations
from ..task import Task


def label_pairs(task: Task) -> PseudoLabels:
    """Pseudo-label text pairs by the NLI model, recalibrated on any labelled examples.

    If no label names an NLI relation such as entailment, every pseudo-label has weight 0, and
    InputError is raised if there are no examples either.

    There is no self-training, because neighbouring pairs share a topic and not a label.
    """
    logits, example_count = task.views.zero_shot_logits, len(task.known)
    if example_count:
        relations = get_label_relations(task.labels)
        # The boundaries between the relations differ from task to task.
        (scale,), bias = fit_blend(
            [logits[:example_count]],
            initial_weights=[1],
            targets=task.known,
            sample_weights=np.full(example_count, 1 / 2),
            exclusive=True,
        )
        logits = scale * logits + bias
    else:
        relations = require_label_relations(task.labels)
    weights = np.full(len(logits), 1 if relations.any() else 0, np.float32)
    return PseudoLabels(task.texts, softmax(logits, axis=1), weights)
