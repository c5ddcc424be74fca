"""The hyperparameters of `auto`. The `hyperparameter_search` benchmark tunes them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Hyperparameters:
    """Numeric settings of the stages. Those marked "fixed" are budgets, and are not tuned."""

    # Dimensions of a text's vector, and of its LSA. Fixed: more are slower and gain little.
    dimensions: int = 128
    # The norm of the LSA vector, where the embedding has norm 1.
    lsa_weight: float = 0.6
    # In label spreading, the fraction of a text's score that comes from its neighbours.
    neighbour_weight: float = 0.7
    # With this many texts per label, the corpus's structure has half of its maximum weight.
    half_weight_text_count: float = 15
    # Iterations of every iterative solver.
    iterations: int = 25
    # Added to a probability before its logarithm, so that no stage excludes a label for good.
    min_probability: float = 1e-3
    # The factor from standardized scores to logits.
    inverse_temperature: float = 3
    # Candidate labels that the teacher scores per text. Fixed.
    teacher_candidate_count: int = 4
    # The teacher's maximum tokens for a text and a hypothesis together. Fixed.
    teacher_max_tokens: int = 80
    # The z-score from which a teacher's agreement, or a text's second label, is significant.
    min_z_score: float = 3
    # The sample weight of an example, where a teacher's answer has 1.
    example_weight: float = 4
    # How many times more reliable the similarity to a label is if the label has prototypes.
    prototype_reliability: float = 4
    # The weight of a label's words occurring in a text, where the encoder's score has 1.
    mention_weight: float = 4
    # The L2 penalty of the logistic regression that propagates answers to the corpus.
    l2_penalty: float = 0.2
    # With this many answers, that regression's biases have half of their prior standard deviation.
    half_weight_bias_count: float = 100
    # The shrinkage of the mixtures' covariance, per unit of log(label_count + 1).
    covariance_shrinkage: float = 0.04
    # The minimum class prior in the mixtures, as a fraction of 1 / label_count. A label whose
    # estimated share is lower stays nearly empty.
    min_prior: float = 0.1
    # EM iterations on the texts' vectors. With more, the clusters drift from the labels.
    alignment_rounds: int = 10
    # The variances below are those of a label's share times label_count.
    # The errors of the shares that the names and a teacher predict.
    name_variance: float = 0.5
    teacher_variance: float = 0.2
    # The error of a cluster's size if its reliability is one half.
    cluster_variance: float = 0.07
    # The spread of the shares among balanced classes, and the least error of a cluster's size.
    balanced_variance: float = 0.014
    # The prior log-odds that the classes are balanced.
    balanced_log_odds: float = 3
    # A label is unmatched if its top logits are below this, and this far below the median label's.
    max_unmatched_logit: float = 1
    min_unmatched_gap: float = 3
    # More answers than this show that `other` is a class of its own.
    min_other_answer_count: float = 3
    # The fraction of each label's texts in the self-training pool, in the first and last round.
    first_pool_fraction: float = 0.5
    last_pool_fraction: float = 0.7
    # In self-training, the weight of the classifier. The evidence has 1.
    classifier_weight: float = 10
    # With several labels per text, a label's threshold as a fraction of the expected accuracy.
    threshold_fraction: float = 0.35
    # In a taxonomy, the regularization of the whitening of the label embeddings.
    whitening_regularization: float = 3
    # Logistic regression coefficients, from `compute_accuracy_features` to the accuracy.
    accuracy_coefficients: tuple[float, float, float] = (-0.9, 0.9, 0.39)
    # The minimum expected accuracy for the verdicts "reliable" and "check".
    min_reliable_accuracy: float = 0.82
    min_usable_accuracy: float = 0.55


DEFAULT_HYPERPARAMETERS = Hyperparameters()
