"""Stage 1: represent every source of evidence in one form, and combine them into scores."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from ...algorithms.prior_correction import standardize
from ...algorithms.ridge import predict_leave_one_out
from ...utils.arrays import Array, normalize_l2
from .embedding_space import EmbeddingSpace


@dataclass(frozen=True)
class Evidence:
    """The scores of one source: similarities for every text, or answers for some texts.

    scores (Array): If `rows` is None, similarities of shape (text_count, label_count), which may
        be biased. Otherwise answers: probabilities of shape (len(rows), label_count).
    weight (float): The weight of the similarities in their sum, or each answer's sample weight.
    is_random (bool): Whether the rows are a teacher's sample, which represents the corpus.
    is_certain (bool): Whether the answers override the results of later stages.
    representativeness (float): From 0 to 1, the weight of these answers in the class priors.
        It is 1 if the rows were selected without knowing their labels.
    is_targeted (bool): Whether the rows were selected by active learning or search, so that
        the accuracy on them does not estimate the accuracy on the corpus.
    is_imputed (bool): Whether the answers are pseudo-labels that substitute for missing examples.
    is_earlier_model (bool): Whether the answers are the predictions of a warm start's model.
    row_weights (Array | None): (len(rows),), the relative number of texts that each row represents.
    unmatched_mask (Array | None): (label_count,), the labels to which no text is similar.
    reliability (float): Of similarities, relative to those of bare names. It divides the variance
        of their shares, and the weight of a teacher's answers.
    """

    name: str
    scores: Array
    weight: float
    rows: Array | None = None
    is_random: bool = False
    is_certain: bool = False
    representativeness: float = 0
    is_targeted: bool = False
    is_imputed: bool = False
    is_earlier_model: bool = False
    row_weights: Array | None = None
    unmatched_mask: Array | None = None
    reliability: float = 1

    def get_row_weights(self) -> Array:
        """Return `row_weights`, or ones if they are not set."""
        return np.ones(len(self.scores)) if self.row_weights is None else self.row_weights

    def select_subset(self, text_mask: Array, label_count: int) -> Evidence:
        """Keep the texts in `text_mask`, renumbered, and the first `label_count` labels."""
        if self.rows is None:
            mask = None if self.unmatched_mask is None else self.unmatched_mask[:label_count]
            return replace(self, scores=self.scores[text_mask, :label_count], unmatched_mask=mask)
        renumbered = replace(self, rows=(np.cumsum(text_mask) - 1)[self.rows])
        return renumbered._select_answers(text_mask[self.rows]).select_labels(slice(label_count))

    def select_labels(self, columns: Array | slice) -> Evidence:
        """Keep the label `columns`, drop all-zero rows, and renormalize the other rows."""
        scores = self.scores[:, columns]
        subset = replace(self, scores=scores)._select_answers(scores.sum(axis=1) > 0)
        return replace(subset, scores=subset.scores / subset.scores.sum(axis=1, keepdims=True))

    def _select_answers(self, keep_mask: Array) -> Evidence:
        """Keep the answers where `keep_mask`, of shape (len(rows),), is true."""
        assert self.rows is not None
        weights = None if self.row_weights is None else self.row_weights[keep_mask]
        return replace(
            self, rows=self.rows[keep_mask], scores=self.scores[keep_mask], row_weights=weights
        )


@dataclass(frozen=True)
class Answers:
    """The answers of several sources, concatenated.

    rows, weights (Array): (answer_count,), each answer's text index and sample weight.
    scores (Array): (answer_count, label_count).
    """

    rows: Array
    scores: Array
    weights: Array

    @classmethod
    def from_evidence(cls, sources: Sequence[Evidence], label_count: int) -> Answers:
        """Concatenate the rows, label probabilities and weights of the sources that have `rows`.

        Sources without `rows`, which hold similarities for every text, are ignored, as are those
        of weight 0.
        """
        answers = cls(np.zeros(0, int), np.zeros((0, label_count), np.float32), np.zeros(0))
        for source in sources:
            if source.rows is not None and source.weight:
                answers += cls(source.rows, source.scores, np.full(len(source.rows), source.weight))
        return answers

    def __len__(self) -> int:
        return len(self.rows)

    def __add__(self, other: Answers) -> Answers:
        return Answers(
            np.concatenate([self.rows, other.rows]),
            np.concatenate([self.scores, other.scores]),
            np.concatenate([self.weights, other.weights]),
        )

    def select(self, keep_mask: Array) -> Answers:
        """Return the rows, probabilities and weights where `keep_mask`, (len(self),), is true."""
        return Answers(self.rows[keep_mask], self.scores[keep_mask], self.weights[keep_mask])

    def clamp_rows(self, posterior: Array) -> Array:
        """Set `posterior[self.rows]` to these texts' known probabilities in place. Return it."""
        posterior[self.rows] = self.scores
        return posterior


@dataclass(frozen=True)
class GroupedEvidence:
    """The evidence, grouped by how the stages use it.

    zero_shot (Array): (text_count, label_count), the combined similarities.
    certain (Answers): Examples and an oracle's answers.
    noisy (Answers): The other answers, such as a teacher's or a pattern's.
    teacher_samples (list[Evidence]): The sources in `noisy` whose rows represent the corpus.
    unmatched_mask (Array): (label_count,), the labels to which no text is similar.
    reliability (float): The highest `Evidence.reliability`.
    """

    sources: Sequence[Evidence]
    zero_shot: Array
    certain: Answers
    noisy: Answers
    teacher_samples: list[Evidence]
    unmatched_mask: Array
    reliability: float

    @classmethod
    def from_sources(cls, sources: Sequence[Evidence], space: EmbeddingSpace) -> GroupedEvidence:
        """Group `sources`, without the noisy ones whose answers are no better than chance."""
        zero_shot = combine_similarities(sources)
        label_count = zero_shot.shape[1]
        reliability = max(source.reliability for source in sources)
        noisy_sources = [
            replace(source, weight=source.weight / reliability) if source.is_random else source
            for source in sources
            if not source.is_certain
            and compute_agreement_z_score(source, zero_shot, space) > space.params.min_z_score
        ]
        masks = [source.unmatched_mask for source in sources if source.unmatched_mask is not None]
        return cls(
            sources=sources,
            zero_shot=zero_shot,
            certain=collect_certain_answers(sources, label_count),
            noisy=Answers.from_evidence(noisy_sources, label_count),
            teacher_samples=[source for source in noisy_sources if source.is_random],
            unmatched_mask=np.any([np.zeros(label_count, bool), *masks], axis=0),
            reliability=reliability,
        )


def collect_certain_answers(sources: Sequence[Evidence], label_count: int) -> Answers:
    """Concatenate the `is_certain` sources: the labels from examples or an oracle.

    These labels override the predictions of later stages.
    """
    return Answers.from_evidence([source for source in sources if source.is_certain], label_count)


def combine_similarities(sources: Sequence[Evidence]) -> Array:
    """Return the standardized weighted sum of the sources that score every text.

    Sources that hold answers for some rows are ignored. The shape is (text_count, label_count).
    """
    similarities = [source.weight * source.scores for source in sources if source.rows is None]
    return standardize(np.array(similarities, np.float32).sum(axis=0))


def compute_agreement_z_score(source: Evidence, zero_shot: Array, space: EmbeddingSpace) -> float:
    """Return a z-score of how much the labels in `source` depend on the texts.

    The labels are compared with the scores `zero_shot`, (text_count, label_count), and with their
    own leave-one-out predictions. The largest z-score of either or both is returned. Guesses score
    near 0.
    """
    # Identical answers would leave only rounding errors after centring.
    if source.rows is None or not (source.scores != source.scores[:1]).any():
        return 0
    answers = source.scores - source.scores.mean(axis=0)
    weights = np.ones(len(answers), np.float32)
    predictions = predict_leave_one_out(space.vectors[source.rows], answers, weights, penalty=1)
    agreements = [
        (answers * (scores - scores.mean(axis=0))).sum(axis=1)
        for scores in (zero_shot[source.rows], predictions)
    ]
    first, second = map(normalize_l2, agreements)
    return float(max(first.sum(), second.sum(), normalize_l2(first + second).sum()))


def propagate_answers(zero_shot: Array, answers: Answers, space: EmbeddingSpace) -> Array:
    """Adjust all texts' `zero_shot` scores by a regression on `answers`, and standardize them.

    `answers` has label probabilities for some texts, such as from examples or an oracle.

    If there are no answers, return `zero_shot` unchanged.
    """
    if not len(answers):
        return zero_shot
    return standardize(predict_from_answers(zero_shot, answers, space))


def predict_from_answers(zero_shot: Array, answers: Answers, space: EmbeddingSpace) -> Array:
    """Fit a logistic regression on the labelled texts in `answers`, and return all texts' logits.

    The logits are (1 + scale) * zero_shot + bias + vectors @ weights. The L2 penalty is higher with
    fewer answers, so that one answer barely changes the scores. It is highest for `scale` and
    `bias`, which move every text.

    zero_shot (Array): (text_count, label_count), the shape of the result.
    """
    params, label_count = space.params, zero_shot.shape[1]
    vectors = space.features
    answer_vectors, answer_zero_shot = vectors[answers.rows], zero_shot[answers.rows]
    sample_weights = answers.weights[:, None].astype(np.float32)
    half_weight_counts = np.repeat(
        [params.half_weight_bias_count, params.half_weight_text_count],
        [1 + label_count, label_count * vectors.shape[1]],
    )
    penalties = params.l2_penalty * (1 + half_weight_counts / len(answers)) ** 2

    def compute_logits(values: Array, vectors: Array, zero_shot: Array) -> Array:
        """Unpack `values` into a scale, biases and weights, and return the regression's logits."""
        scale, bias, weights = np.split(values.astype(np.float32), [1, 1 + label_count])
        return (1 + scale) * zero_shot + bias + vectors @ weights.reshape(-1, label_count)

    def compute_loss(values: Array) -> tuple[float, Array]:
        """Return the L2-penalized weighted cross-entropy on the answers, and its gradient."""
        logits = compute_logits(values, answer_vectors, answer_zero_shot)
        log_probabilities = log_softmax(logits, axis=1)
        errors = sample_weights * (np.exp(log_probabilities) - answers.scores)
        gradient = np.concatenate(
            [
                [(errors * answer_zero_shot).sum()],
                errors.sum(axis=0),
                (answer_vectors.T @ errors).ravel(),
            ]
        )
        log_likelihood = (sample_weights * answers.scores * log_probabilities).sum(dtype=float)
        penalty_gradient = penalties * values
        return penalty_gradient @ values / 2 - log_likelihood, gradient + penalty_gradient

    result = minimize(
        compute_loss,
        np.zeros(len(penalties)),
        jac=True,
        method="L-BFGS-B",
        options={"maxiter": params.iterations},
    )
    return compute_logits(result.x, vectors, zero_shot)
