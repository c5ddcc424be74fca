"""Fitting the linear head."""

import numpy as np
from support import LABELS, make_corpus, predict_top_labels
from teaching import make_nlp_with_method

from spacy_weak import PseudoLabels


def test_example_among_low_confidence_targets_changes_only_its_own_label(tiny_encoder_path):
    rows = dict(make_corpus((200, 200, 200)))
    names = dict(zip(LABELS, "abc", strict=True))

    def label_with_low_confidence(task):
        is_gold = np.array([names[rows[text]] for text in task.texts])[:, None] == task.labels.names
        return PseudoLabels(task.texts, 0.32 + 0.04 * is_gold, np.ones(len(is_gold)))

    model = {"@architectures": "spacy-weak.EncoderNgrams.v1"}
    nlp, textcat = make_nlp_with_method(
        tiny_encoder_path, label_with_low_confidence, labels=list("abc"), model=model
    )
    relabelled_text = next(text for text, label in rows.items() if label == "sports")
    textcat.fit(list(rows), examples=[(relabelled_text, names["weather"])])
    texts = [text for text, _ in make_corpus((200, 0, 0), seed=5)]
    assert predict_top_labels(nlp, [relabelled_text]) == [names["weather"]]
    assert predict_top_labels(nlp, texts).count(names["sports"]) >= 198
