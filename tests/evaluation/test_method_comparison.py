"""The predictions of one method's trial in a comparison."""

import spacy
from support import LABELS, PROBES

from spacy_weak.evaluation.method_comparison import Trial


def test_trial_predicts_names_without_label_prefix(model_directory):
    nlp = spacy.load(model_directory, config={"components.weak_textcat.label_prefix": "topic:"})
    trial = Trial(nlp.get_pipe("weak_textcat"))
    assert trial.predict_labels(PROBES) == [[label] for label in LABELS]
