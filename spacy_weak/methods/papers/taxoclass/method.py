"""TaxoClass: Shen et al., NAACL 2021. docs/methods.md lists the differences from the paper."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix, lil_matrix
from scipy.special import expit, softmax
from sklearn.preprocessing import normalize

from ....algorithms.decomposition import center_and_normalize
from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.top_k_scores import compute_in_blocks
from ....capabilities import Capabilities
from ....encoders.ancestor_matrix import get_ancestor_matrix
from ....encoders.nli import NliModel
from ....errors import InputError, check_range
from ....labels.taxonomy import Taxonomy
from ....utils.arrays import Array
from ...task import Task
from ..entailment import build_hypotheses, check_hypothesis
from .matcher import Matcher

_PATH_INVERSE_TEMPERATURE = 3

# For one text, the entailment probability of each label that the NLI model scored.
EntailmentScores = dict[int, float]


@dataclass(frozen=True)
class TaxoClass(Capabilities):
    """Find core classes top-down with an NLI model, and train a matcher on them.

    encoder (str): Hub name or directory of the NLI model.
    hypothesis (str): The hypothesis template, with `{}` for the label.
    max_pairs (int): The maximum number of (text, label) pairs to score. It sets the sample size.
    shortlist (int): The number of labels to score per level, preselected by the sentence encoder.
    beam (int): The number of labels per level whose children are searched.
    rounds (int): The number of rounds of self-training.
    max_tokens (int): The maximum number of tokens per text, including the hypothesis.
    """

    reads_taxonomy = True

    encoder: str = "facebook/bart-large-mnli"
    hypothesis: str = "This text is about {}."
    max_pairs: int = 3000
    shortlist: int = 4
    beam: int = 2
    rounds: int = 1
    max_tokens: int = 64

    def __post_init__(self) -> None:
        check_hypothesis(self.hypothesis)
        check_range("taxoclass", "max_pairs", self.max_pairs, 1, 10_000_000)
        check_range("taxoclass", "shortlist", self.shortlist, 2, 10_000)
        check_range("taxoclass", "beam", self.beam, 1, 10_000)
        check_range("taxoclass", "rounds", self.rounds, 0, 100)
        check_range("taxoclass", "max_tokens", self.max_tokens, 16, 8192)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_no_other_label("taxoclass")
        taxonomy = task.labels.taxonomy
        label_count = len(task.labels.labels)
        sample_size = self._compute_sample_size(taxonomy)
        model = NliModel.load(self.encoder)
        text_vectors = center_and_normalize(task.views.sentences)
        label_vectors = center_and_normalize(task.views.zero_shot_scorer.weights[:, :label_count].T)
        text_count = len(text_vectors)
        unlabelled_rows = np.arange(len(task.known), text_count)
        rows = np.sort(np.random.default_rng(task.seed).permutation(unlabelled_rows)[:sample_size])
        matcher = Matcher(text_vectors, label_vectors, taxonomy)
        scores = self._search_taxonomy(task, model, rows, text_vectors, label_vectors)
        labels_by_row = dict(enumerate(np.flatnonzero(gold).tolist() for gold in task.known))
        for row, labels in zip(rows.tolist(), select_core_classes(scores, taxonomy), strict=True):
            if labels:
                labels_by_row[row] = labels
        if labels_by_row:
            matcher_targets = _build_matcher_targets(list(labels_by_row.values()), taxonomy)
            matcher.fit(np.array(list(labels_by_row)), matcher_targets, self.rounds, task.seed)

        def compute_block(block: slice) -> Array:
            """Return the targets of the rows in `block`. Exclusive parents get 0."""
            probabilities = matcher.predict_probabilities(block)
            if not task.labels.exclusive:
                return taxonomy.propagate_max(probabilities)
            # A leaf's score is the mean log-probability of the leaf and its ancestors.
            path_weights = normalize(get_ancestor_matrix(taxonomy), "l1")
            path_scores = np.log(probabilities + 1e-9) @ path_weights.T
            logits = np.where(taxonomy.is_leaf, _PATH_INVERSE_TEMPERATURE * path_scores, -np.inf)
            return softmax(logits, axis=1)

        targets = compute_in_blocks(compute_block, text_count, label_count)
        weights = np.ones(text_count, np.float32)
        return PseudoLabels(task.texts, targets, weights, pool_sizes=[len(labels_by_row)])

    def _compute_sample_size(self, taxonomy: Taxonomy) -> int:
        """Return how many texts' top-down taxonomy searches fit within `max_pairs` NLI calls."""
        level_sizes = np.bincount(taxonomy.depths)
        pairs_per_text = max(1, int(np.minimum(level_sizes[level_sizes > 1], self.shortlist).sum()))
        if self.max_pairs < pairs_per_text:
            raise InputError(
                f"Expected `max_pairs` of taxoclass to be at least the {pairs_per_text} pairs that "
                f"one text needs, but got {self.max_pairs}. Increase it."
            )
        return self.max_pairs // pairs_per_text

    def _search_taxonomy(
        self, task: Task, model: NliModel, rows: Array, text_vectors: Array, label_vectors: Array
    ) -> list[EntailmentScores]:
        """Run a top-down beam search per text, scoring a shortlist of labels at each level.

        rows (Array): Indices of the texts to search, shape (n_rows,).
        text_vectors (Array): Shape (n_texts, n_dimensions).
        label_vectors (Array): Shape (n_labels, n_dimensions).
        """
        taxonomy = task.labels.taxonomy
        hypotheses = build_hypotheses(self.hypothesis, task.labels)
        scores_by_text: list[EntailmentScores] = [{} for _ in rows]
        # For each text, the candidate labels, each with the score of the best path to its parent.
        frontiers = [dict.fromkeys(taxonomy.roots, 1.0) for _ in rows]
        for depth in range(1, taxonomy.depths.max() + 1):
            shortlists = [
                self._select_shortlist(
                    [label for label in frontier if taxonomy.depths[label] == depth],
                    label_vectors @ text_vectors[row],
                    taxonomy,
                )
                for row, frontier in zip(rows, frontiers, strict=True)
            ]
            queries = [
                (index, label) for index, labels in enumerate(shortlists) for label in labels
            ]
            # A level with a single label offers no choice, so it is not scored.
            if queries and np.count_nonzero(taxonomy.depths == depth) > 1:
                pairs = [(task.texts[rows[index]], hypotheses[label]) for index, label in queries]
                logits = model.compute_cached_logits(pairs, self.max_tokens, task.views.device)
                for (index, label), (entailed, not_entailed) in zip(queries, logits, strict=True):
                    scores_by_text[index][label] = float(expit(entailed - not_entailed))
            for frontier, labels, scores in zip(frontiers, shortlists, scores_by_text, strict=True):
                path_scores = {label: frontier[label] * scores.get(label, 1) for label in labels}
                for label in sorted(path_scores, key=path_scores.__getitem__)[-self.beam :]:
                    for child in taxonomy.children[label]:
                        frontier[child] = max(frontier.get(child, 0), path_scores[label])
        return scores_by_text

    def _select_shortlist(
        self, candidates: list[int], cosines: Array, taxonomy: Taxonomy
    ) -> list[int]:
        """Return the candidate labels most similar to a text, counting their best descendant too.

        cosines (Array): One text's cosine with each label, shape (n_labels,).
        """

        def score_branch(label: int) -> float:
            """Add the label's cosine to the highest cosine in its subtree."""
            return cosines[label] + cosines[taxonomy.descendants[label]].max()

        return sorted(candidates, key=score_branch)[-self.shortlist :]


def select_core_classes(
    scores_by_text: list[EntailmentScores], taxonomy: Taxonomy
) -> list[list[int]]:
    """Select each text's core classes: the labels that outscore their parents and siblings.

    A label's margin must also reach the median of its positive margins over all texts.
    """
    margins_by_text = [
        {
            label: margin
            for label in scores
            if (margin := _compute_margin(label, scores, taxonomy)) > 0
        }
        for scores in scores_by_text
    ]
    margins_by_label = defaultdict(list)
    for margins in margins_by_text:
        for label, margin in margins.items():
            margins_by_label[label].append(margin)
    medians = {label: np.median(values) for label, values in margins_by_label.items()}
    return [
        [label for label, margin in margins.items() if margin >= medians[label]]
        for margins in margins_by_text
    ]


def _compute_margin(label: int, scores: EntailmentScores, taxonomy: Taxonomy) -> float:
    """Return the score of `label` minus the highest score among its parents and siblings."""
    # Top-level labels are siblings under a virtual root, -1.
    parents = set(taxonomy.parents[label]) or {-1}
    competing_scores = (
        score
        for other, score in scores.items()
        if other != label and (other in parents or parents & (set(taxonomy.parents[other]) or {-1}))
    )
    return scores[label] - max(competing_scores, default=0)


def _build_matcher_targets(core_labels: list[list[int]], taxonomy: Taxonomy) -> csr_matrix:
    """Mark core classes and their ancestors as 1, and their descendants as -1 (unknown).

    RETURNS (csr_matrix): Shape (n_texts, n_labels). All other labels are 0 (negative).
    """
    targets = lil_matrix((len(core_labels), len(taxonomy.parents)), dtype=np.float32)
    for row, labels in enumerate(core_labels):
        descendants = [
            descendant
            for label in taxonomy.remove_ancestors(labels)
            for descendant in taxonomy.descendants[label]
        ]
        targets[row, descendants] = -1
        targets[row, get_ancestor_matrix(taxonomy)[labels].indices] = 1
    return targets.tocsr()
