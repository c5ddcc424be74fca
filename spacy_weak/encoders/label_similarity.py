"""Zero-shot scores: the cosine between the embeddings of a text and of each label's name."""

from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from sklearn.preprocessing import normalize

from ..labels import Label, LabelSet
from ..utils.arrays import Array, normalize_l2
from .ancestor_matrix import get_ancestor_matrix
from .label_templates import get_label_templates
from .protocols import LabelScoringEncoder, TextEncoder

# Words with nothing in common, which measure an encoder's similarity between unrelated texts.
_UNRELATED_WORDS = (
    "umbrella",
    "Tuesday",
    "gravel",
    "whisper",
    "ladder",
    "purple",
    "fraction",
    "elbow",
)
# A neutral text states facts. The word "neutral" is instead similar to texts that give an opinion.
_IMPLIED_KEYWORDS = {"neutral": ("fact",)}
# In logits per mean cosine distance between those words, so that it suits any encoder.
_INVERSE_TEMPERATURE = 16.0
# A label applies to a text only if its logit exceeds that of the unrelated words by this margin.
_LOGIT_MARGIN = 2.0
# The logit of a parent among exclusive labels, whose score is the sum of its leaves' scores.
_PARENT_LOGIT = -100.0


@dataclass(frozen=True)
class ZeroShotScorer:
    """A linear layer on embeddings, with a column per label and a last column for "no label".

    weights (Array): Shape (dimension, column_count).
    bias (Array): Shape (column_count,).
    """

    weights: Array
    bias: Array

    @classmethod
    def build(
        cls,
        labels: LabelSet,
        encoder: TextEncoder,
        device: torch.device,
        lang: str,
        cached: bool = False,
    ) -> ZeroShotScorer:
        """Build a linear scorer of text embeddings from the embeddings of each label's prompts.

        lang (str): The language of the prompt templates.
        cached (bool): Whether to encode the prompts through the disk cache.
        """
        encode = encoder.encode_corpus if cached else encoder.encode
        prompts = [_build_prompt_groups(label, lang) for label in labels.labels]
        prompts += [_build_prompt_groups(Label(word), "en") for word in _UNRELATED_WORDS]
        groups = list(chain.from_iterable(prompts))
        embeddings = iter(encode(list(chain.from_iterable(groups)), device))
        group_sums = np.array([sum(next(embeddings) for _ in group) for group in groups])
        first_group_indices = np.cumsum([0, *map(len, prompts[:-1])])
        vectors = normalize_l2(np.add.reduceat(normalize_l2(group_sums), first_group_indices))
        label_vectors, unrelated_vectors = np.split(vectors, [len(labels.labels)])

        similarities = unrelated_vectors @ unrelated_vectors.T
        distance = 1 - similarities[np.triu_indices(len(unrelated_vectors), 1)].mean()
        origin = unrelated_vectors.mean(axis=0)
        columns = np.vstack([label_vectors, origin]) - origin
        weights = columns.T * _INVERSE_TEMPERATURE / max(distance, 1e-6)
        bias = np.append(np.full(len(label_vectors), -_LOGIT_MARGIN), 0)
        return cls(weights.astype(np.float32), bias.astype(np.float32))

    @classmethod
    def from_label_scoring_encoder(cls, encoder: LabelScoringEncoder, width: int) -> ZeroShotScorer:
        """Build a scorer that extracts the label logits that `encoder`'s vectors already contain.

        `width` is the length of those vectors.
        """
        weights = encoder.get_label_weights(width)
        return cls(weights, np.zeros(weights.shape[1], np.float32))

    def select_classes(self, labels: LabelSet) -> ZeroShotScorer:
        """Return a scorer without the "no label" column if every text has one named label.

        The column is kept if `labels.other` is set or the labels are not exclusive.
        """
        column_count = len(labels.labels)
        if labels.other is not None or not labels.exclusive:
            column_count += 1
        return ZeroShotScorer(self.weights[:, :column_count], self.bias[:column_count])

    def select_names(self, labels: LabelSet) -> ZeroShotScorer:
        """Return a scorer with one column for each of `labels.names`, in model order.

        Non-exclusive labels get a lower bias if many share their depth. In a taxonomy, each label's
        weights are averaged with its ancestors', and exclusive parents get a constant logit of
        -100.
        """
        column_count = len(labels.names)
        taxonomy = labels.to_model_order().taxonomy
        weights, bias = self.weights[:, :column_count], self.bias[:column_count]
        if not labels.exclusive:
            # The more labels there are at one depth, the lower the prior probability of each.
            same_depth_counts = np.bincount(taxonomy.depths)[taxonomy.depths]
            bias = bias - (np.log(same_depth_counts, dtype=np.float32) - 1).clip(0)
        if not taxonomy.is_flat:
            # Average each label's weights with those of its ancestors.
            averaging_matrix = normalize(get_ancestor_matrix(taxonomy), "l1")
            weights = (weights @ averaging_matrix.T).astype(np.float32)
            if labels.exclusive:
                weights = weights * taxonomy.is_leaf
                bias = np.where(taxonomy.is_leaf, bias, _PARENT_LOGIT)
        return ZeroShotScorer(weights, bias)

    def __call__(self, vectors: Array) -> Array:
        """Map (text_count, dimension) embeddings to (text_count, column_count) logits."""
        return vectors @ self.weights + self.bias


def _build_prompt_groups(label: Label, lang: str) -> list[list[str]]:
    """Return a list of prompts for each of a label's name, keywords, description and prototypes.

    Empty lists are omitted. Each list has the same weight in the label's embedding.
    """
    templates = get_label_templates(lang)
    keywords = label.keywords
    if label.is_name_only and lang == "en":
        keywords = _IMPLIED_KEYWORDS.get(label.phrase.casefold(), ())
    groups = [
        [template.format(label.phrase) for template in templates],
        [template.format(keyword) for keyword in keywords for template in templates[:2]],
        [label.description] if label.description else [],
        list(label.prototypes),
    ]
    return [group for group in groups if group]
