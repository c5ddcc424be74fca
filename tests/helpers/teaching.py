"""Helpers to fit a pipeline with a method object, and to evaluate its pseudo-labels."""

import numpy as np
from support import make_nlp


def make_nlp_with_method(encoder, method, **config):
    """Return `(nlp, textcat)` as `make_nlp` does, with the method object `method` set."""
    nlp, textcat = make_nlp(encoder, **config)
    textcat.method = method
    return nlp, textcat


def get_pseudo_labels(report):
    """Map each pseudo-labelled text with a nonzero weight to the name of its top label."""
    pseudo_labels = report.pseudo_labels
    columns = pseudo_labels.targets.argmax(axis=1)
    rows = zip(pseudo_labels.texts, columns, pseudo_labels.weights, strict=True)
    return {text: report.columns[column] for text, column, weight in rows if weight}


def compute_pseudo_label_accuracy(report, rows):
    """Return the accuracy on `(text, label)` rows. A missing or zero-weight text is an error."""
    labels = get_pseudo_labels(report)
    return np.mean([labels.get(text) == label for text, label in rows])


def compute_pseudo_label_precision(report, rows):
    """Return the accuracy of all pseudo-labels against `(text, label)` rows, by their weights."""
    gold_labels = dict(rows)
    pseudo_labels = report.pseudo_labels
    labels = np.array(report.columns)[pseudo_labels.targets.argmax(axis=1)]
    is_correct = labels == [gold_labels[text] for text in pseudo_labels.texts]
    return np.average(is_correct, weights=pseudo_labels.weights)
