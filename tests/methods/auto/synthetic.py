"""Seeded embeddings with gold labels, on which the stages of `auto` run without an encoder."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.metrics import f1_score

from spacy_weak.algorithms.prior_correction import standardize
from spacy_weak.methods.auto.embedding_space import EmbeddingSpace
from spacy_weak.methods.auto.evidence import Evidence
from spacy_weak.methods.auto.evidence_sources import make_answer_evidence
from spacy_weak.methods.auto.hyperparameters import DEFAULT_HYPERPARAMETERS
from spacy_weak.methods.auto.single_label import label_texts
from spacy_weak.utils.arrays import normalize_l2

DIMENSIONS = 48


@dataclass
class SyntheticCorpus:
    gold: np.ndarray
    space: EmbeddingSpace
    names: Evidence
    rng: np.random.Generator

    @classmethod
    def draw(cls, seed, priors, size=1200, noise=0.36, name_noise=0.9, bias=0.0, nuisance=0.0):
        """Draw `size` texts around one centre per label.

        name_noise: How far each name points away from its class.
        bias: How much nearer the first name is to every text, in units of the scores' spread.
        nuisance: The distance between two groups, such as long and short, that cut across labels.
        """
        rng, label_count = np.random.default_rng(seed), len(priors)
        gold, centres = rng.choice(label_count, size, p=priors), np.eye(label_count, DIMENSIONS)
        vectors = centres[gold] + noise * rng.normal(size=(size, DIMENSIONS))
        vectors[:, -1] += nuisance * (rng.random(size) < 0.5)
        name_offsets = normalize_l2(
            rng.normal(size=(label_count, DIMENSIONS)) * (np.arange(DIMENSIONS) >= label_count)
        )
        scores = standardize(vectors @ (centres + name_noise * name_offsets).T)
        scores[:, 0] += bias
        blocks = [(normalize_l2(vectors).astype(np.float32), 1.0)]
        space = EmbeddingSpace.from_features(
            blocks, csr_matrix((size, 0)), 10, seed, DEFAULT_HYPERPARAMETERS
        )
        return cls(gold, space, Evidence("names", scores.astype(np.float32), 1), rng)

    def run_stages(self, *evidence, rounds=3, stated_priors=None):
        return label_texts([self.names, *evidence], self.space, rounds, stated_priors)

    def compute_f1(self, scores):
        return 100 * f1_score(self.gold, scores.argmax(axis=1), average="macro")

    def compute_accuracy(self, scores):
        return np.mean(scores.argmax(axis=1) == self.gold)

    def simulate_teacher(self, count, guess_rate):
        rows, label_count = self.rng.permutation(len(self.gold))[:count], self.names.scores.shape[1]
        guesses = self.rng.integers(label_count, size=count)
        answers = np.where(self.rng.random(count) < guess_rate, guesses, self.gold[rows])
        return Evidence("teacher", np.eye(label_count, dtype="f")[answers], 1, rows, is_random=True)

    def make_examples(self, rows):
        targets = np.eye(self.names.scores.shape[1], dtype="f")[self.gold[rows]]
        return make_answer_evidence("examples", rows, targets, DEFAULT_HYPERPARAMETERS)
