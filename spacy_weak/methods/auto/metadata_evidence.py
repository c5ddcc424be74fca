"""Metadata in `auto`: fields that agree with the pseudo-labels are used to refine them."""

from dataclasses import replace

from ...algorithms.metadata_propagation import propagate_over_metadata, weigh_relations
from ...algorithms.pseudo_labels import PseudoLabels
from ...algorithms.top_k_scores import stack_scores
from ...features.metadata import Metadata
from ...utils.progress import time_stage
from ..task import Task


def refine_with_metadata(task: Task, meta: Metadata, pseudo_labels: PseudoLabels) -> PseudoLabels:
    """Propagate the pseudo-labels between texts that metadata links, such as by the same author.

    If no metadata relation predicts the labels, the targets are unchanged.
    """
    exclusive = task.labels.exclusive
    with time_stage("Weighing metadata"):
        targets = stack_scores([task.known, pseudo_labels.targets[len(task.known) :]])
        if not (relations := weigh_relations(meta, targets, exclusive, task.seed)):
            return replace(pseudo_labels, relations={})
        targets = propagate_over_metadata(meta, relations, targets, exclusive)
    return replace(pseudo_labels, targets=targets, relations=relations)
