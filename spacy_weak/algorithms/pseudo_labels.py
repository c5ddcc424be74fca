"""The output of a method, on which a model is trained."""

from dataclasses import dataclass, field

from ..features.metadata import Relation
from ..utils.arrays import Array
from .top_k_scores import Scores

# The sample weight of a user's example. A method's pseudo-labels have a weight of at most 1.
EXAMPLE_WEIGHT = 10


@dataclass(frozen=True)
class Diagnosis:
    """A method's estimate of its own quality, from no gold labels except the user's examples.

    verdict (str): "reliable", "check" or "unreliable".
    expected_accuracy (float): The estimated fraction of texts whose top label is correct.
    teacher_agreement (float | None): The fraction of the teacher's sample on which the teacher
        and the label names give the same label.
    example_accuracy (float | None): The cross-validated accuracy on the examples.
    """

    verdict: str
    expected_accuracy: float
    teacher_agreement: float | None = None
    example_accuracy: float | None = None


@dataclass(frozen=True)
class LabelIssue:
    """An example whose `label` is wrong with the estimated `probability`."""

    text: str
    label: str
    suggested_label: str
    probability: float


@dataclass(frozen=True)
class PseudoLabels:
    """Texts with soft targets and sample weights.

    targets (Scores): (text_count, label_count), in the order of the task's `labels.names`.
        With thousands of labels, it may be a sparse matrix.
    weights (Array): (text_count,). The model is not trained on a text of weight zero.
    pool_sizes (list[int]): The number of texts selected for training in each round.
    words (dict[str, list[str]]): The keywords learned for each label, if the method learns any.
    sources (dict[str, float]): The weight of each prompt pattern or encoder that was used.
    diagnosis (Diagnosis | None): The method's estimate of its quality, if it has one.
    agreements (list[float]): For each round, the fraction of texts on which its models agreed.
    relations (dict | None): The weight of each metadata relation, if the method used metadata.
    model_written (frozenset[str]): The texts that a language model generated.
    label_issues (list[LabelIssue]): The examples whose label is probably wrong, most probable
        first. The model learns their `targets` here, and not the labels of the examples.
    """

    texts: list[str]
    targets: Scores
    weights: Array
    pool_sizes: list[int] = field(default_factory=list)
    words: dict[str, list[str]] = field(default_factory=dict)
    sources: dict[str, float] = field(default_factory=dict)
    diagnosis: Diagnosis | None = None
    agreements: list[float] = field(default_factory=list)
    relations: dict[Relation, float] | None = None
    model_written: frozenset[str] = frozenset()
    label_issues: list[LabelIssue] = field(default_factory=list)
