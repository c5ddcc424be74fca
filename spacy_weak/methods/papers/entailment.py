"""Classification as entailment (NLI): Yin, Hay and Roth, EMNLP 2019.

Here the NLI model is a teacher. docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from ...algorithms.pseudo_labels import PseudoLabels
from ...capabilities import Capabilities
from ...encoders.nli import NliModel
from ...encoders.pair_encoder import PairEncoder, require_label_relations
from ...errors import InputError, check_range
from ...labels import Label, LabelSet
from ..task import Task

# Keywords and descriptions are truncated, to leave most of `max_tokens` for the text.
_MAX_HINT_WORDS = 20


@dataclass(frozen=True)
class Entailment(Capabilities):
    """Pseudo-label a sample by whether each text entails a hypothesis about each label.

    encoder (str): Hub name or directory of the NLI model.
    hypothesis (str): The hypothesis template, with `{}` for the label.
    max_pairs (int): The maximum number of (text, label) pairs to score. It sets the sample size.
    shortlist (int): The number of labels to score per text, preselected by the sentence encoder.
    max_tokens (int): The maximum number of tokens per text, including the hypothesis.
    """

    reads_pairs = True

    encoder: str = "facebook/bart-large-mnli"
    hypothesis: str = "This example is {}."
    max_pairs: int = 3000
    shortlist: int = 5
    max_tokens: int = 128

    def __post_init__(self) -> None:
        check_hypothesis(self.hypothesis)
        check_range("entailment", "max_pairs", self.max_pairs, 1, 10_000_000)
        check_range("entailment", "shortlist", self.shortlist, 2, 10_000)
        check_range("entailment", "max_tokens", self.max_tokens, 16, 8192)

    def __call__(self, task: Task) -> PseudoLabels:
        if task.has_pairs:
            return self._label_pairs(task)
        labels = task.labels
        model = NliModel.load(self.encoder)
        shortlist_size = min(self.shortlist, len(labels.labels))
        texts = task.sample(max(1, self.max_pairs // shortlist_size)).texts[len(task.known) :]
        if not texts:
            return PseudoLabels(task.texts, task.known, np.ones(len(task.known), np.float32))
        similarities = task.views.replace_texts(texts).zero_shot_logits[:, : len(labels.labels)]
        shortlists = np.argsort(-similarities, axis=1, kind="stable")[:, :shortlist_size]
        hypotheses = build_hypotheses(self.hypothesis, labels)
        pairs = [
            (text, hypotheses[column])
            for text, shortlist in zip(texts, shortlists, strict=True)
            for column in shortlist
        ]
        logits = model.compute_cached_logits(pairs, self.max_tokens, task.views.device)
        entailed_logits, not_entailed_logits = logits.T.reshape(2, len(texts), shortlist_size)
        entailment_probabilities = expit(entailed_logits - not_entailed_logits)
        scores = softmax(entailed_logits, axis=1) if labels.exclusive else entailment_probabilities
        targets = np.zeros((len(texts), len(labels.names)), np.float32)
        np.put_along_axis(targets, shortlists, scores, axis=1)
        if labels.other is not None:
            max_probabilities = entailment_probabilities.max(axis=1, keepdims=True)
            if labels.exclusive:
                targets *= max_probabilities
            targets[:, -1:] = 1 - max_probabilities
        return PseudoLabels(texts, targets, np.ones(len(texts), np.float32))

    def _label_pairs(self, task: Task) -> PseudoLabels:
        """Pseudo-label text pairs, with each pair's second text as the hypothesis."""
        relations = require_label_relations(task.labels)
        encoder = PairEncoder(NliModel.load(self.encoder), self.max_tokens, relations)
        passes_per_pair = 2 if encoder.is_bidirectional else 1
        texts = task.sample(max(1, self.max_pairs // passes_per_pair)).texts
        vectors = encoder.encode_corpus(texts, task.views.device)
        targets = softmax(vectors @ encoder.get_label_weights(vectors.shape[1]), axis=1)
        return PseudoLabels(texts, targets, np.ones(len(texts), np.float32))


def check_hypothesis(hypothesis: str) -> None:
    """Raise InputError unless `hypothesis` is a string with exactly one `{}`."""
    if not isinstance(hypothesis, str) or hypothesis.count("{}") != 1:
        raise InputError(
            f"Expected a `hypothesis` with one {{}} for the label, but got "
            f"{hypothesis!r:.100}. Write it as 'This text is about {{}}.'."
        )


def build_hypotheses(template: str, labels: LabelSet) -> list[str]:
    """Return one hypothesis per label, by replacing `{}` in `template`."""
    return [template.replace("{}", _format_label(label)) for label in labels.labels]


def _format_label(label: Label) -> str:
    """Return the label's name, with up to 20 words of keywords and description in parentheses."""
    hints = " ".join(", ".join(label.hints).split()[:_MAX_HINT_WORDS]).rstrip(".,")
    return f"{label.phrase} ({hints})" if hints else label.phrase
