"""MICoL: Zhang et al., WWW 2022. docs/methods.md lists the differences from the paper."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse import csr_matrix
from scipy.special import softmax
from torch import nn
from torch.nn import functional

from ....algorithms.prior_correction import standardize
from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.top_k_scores import Scores, compute_in_blocks, iter_row_blocks
from ....capabilities import Capabilities
from ....encoders.sentence_encoder import SentenceEncoder
from ....encoders.transformer import TokenInputs
from ....errors import InputError, check_range, format_values
from ....features.corpus_features import CorpusFeatures
from ....features.label_mentions import LabelMentions
from ....features.metadata import Metadata
from ....finetuning.layer_freezing import Batch, CachedHiddenStates, SplitNetwork, TopLayers
from ....finetuning.training_loop import Schedule, fine_tune, predict_logits
from ....labels import Label
from ....utils.arrays import Array, normalize_l2
from ...task import Task
from .cross_encoder import CrossEncoder, build_pair_head
from .meta_paths import sample_positive_pairs

PATHS = ("shared", "shared twice", "link", "same source")
_DEFAULT_CROSS_ENCODER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_CONTRASTIVE_TEMPERATURE = 0.05
_BI_ENCODER_BATCH_SIZE = 8
_CROSS_ENCODER_BATCH_SIZE = 4
_CPU_TUNED_LAYERS = 2
_TARGET_INVERSE_TEMPERATURE = 3
_MIN_FIELD_SELECTION_PAIRS = 1000


@dataclass(frozen=True)
class Micol(Capabilities):
    """Fine-tune an encoder contrastively on texts that metadata links, and rank labels with it.

    field (str | None): The metadata field that links texts. By default, the field whose pairs
        have the most similar embeddings.
    path (str): The meta-path. Two texts have a "shared" value, or two ("shared twice"); or one
        has a "link" to the other; or a third text links to both ("same source").
    cross_encoder (bool): Encode each text jointly with each label of a shortlist.
    encoder (str | None): By default the student's sentence encoder, or a small reranker if
        `cross_encoder` is true.
    triples (int): The number of (anchor, positive, negative) triples. With 0, nothing is tuned.
    learn_rate (float): The peak learning rate.
    shortlist (int): The number of labels that the cross-encoder scores per text.
    max_pairs (int): The maximum number of (text, label) pairs that the cross-encoder scores.
    max_tokens (int): The maximum number of tokens per text.
    tuned_layers (int | None): The number of top layers to fine-tune. By default, two on a CPU
        and all layers on a GPU.
    """

    reads_metadata = True

    field: str | None = None
    path: str = "shared"
    cross_encoder: bool = False
    encoder: str | None = None
    triples: int = 1000
    learn_rate: float = 5e-5
    shortlist: int = 5
    max_pairs: int = 5000
    max_tokens: int = 128
    tuned_layers: int | None = None

    def __post_init__(self) -> None:
        if self.path not in PATHS:
            raise InputError(
                f"Expected `path` of micol to be one of {format_values(PATHS)}, but got "
                f"{self.path!r}. Change it, or leave it out."
            )
        check_range("micol", "triples", self.triples, 0, 1_000_000)
        check_range("micol", "learn_rate", self.learn_rate, 1e-9, 0.1)
        check_range("micol", "shortlist", self.shortlist, 2, 10_000)
        check_range("micol", "max_pairs", self.max_pairs, 1, 10_000_000)
        check_range("micol", "max_tokens", self.max_tokens, 16, 8192)
        if self.tuned_layers is not None:
            check_range("micol", "tuned_layers", self.tuned_layers, 1, 100)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_no_other_label("micol")
        if task.meta is None:
            raise InputError(
                "Expected metadata for the micol method to pair texts by, but got none. "
                "Pass --meta-column, or `meta` to fit."
            )
        field, triples = self._sample_triples(task, task.meta)
        if self.cross_encoder:
            texts, targets = self._label_with_cross_encoder(task, triples)
        else:
            texts, targets = self._label_with_bi_encoder(task, triples)
        sources = {f"{field} ({self.path})": 1.0}
        return PseudoLabels(texts, targets, np.ones(len(texts), np.float32), sources=sources)

    def _sample_triples(self, task: Task, meta: Metadata) -> tuple[str, Array]:
        """Select a metadata field, and sample training triples from it.

        RETURNS: The field, and rows of (anchor, positive, random negative) text indices, shape
            (n_triples, 3).
        """
        rng = np.random.default_rng(task.seed)
        pair_count = max(self.triples, _MIN_FIELD_SELECTION_PAIRS)
        pairs_by_field = {}
        for relation in meta.find_relations():
            if self.field in (None, relation.field):
                pairs = sample_positive_pairs(meta, relation, self.path, pair_count, rng)
                if len(pairs):
                    pairs_by_field[relation.field] = pairs
        if not pairs_by_field:
            searched_fields = [self.field] if self.field else meta.fields
            raise InputError(
                f"Expected texts for micol to pair by the path {self.path!r}, but there are none "
                f"in {format_values(searched_fields)}. The fields are "
                f"{format_values(meta.fields)}; choose another `field` or `path`. Links need an "
                "ID field."
            )

        def compute_mean_similarity(field: str) -> float:
            """Return the mean embedding cosine of the text pairs that `field` links."""
            pair_embeddings = task.views.sentences[pairs_by_field[field]]
            return float(pair_embeddings.prod(axis=1).sum(axis=1).mean())

        field = next(iter(pairs_by_field))
        if len(pairs_by_field) > 1:
            field = max(pairs_by_field, key=compute_mean_similarity)
        negatives = rng.integers(meta.text_count, size=pair_count)
        return field, np.column_stack([pairs_by_field[field], negatives])[: self.triples]

    def _load_bi_encoder(self, task: Task) -> SentenceEncoder:
        """Return the encoder that the `encoder` setting names, or else the task's main encoder."""
        if self.encoder is not None:
            return SentenceEncoder.load(self.encoder, None, self.max_tokens, 1)
        if not isinstance(encoder := task.views.encoder, SentenceEncoder):
            raise InputError(
                "Expected single texts for the micol method, but got pairs of texts. "
                "Choose another method."
            )
        return encoder

    def _label_with_bi_encoder(self, task: Task, triples: Array) -> tuple[list[str], Scores]:
        """Fine-tune a bi-encoder on `triples` (n_triples, 3), and score labels by cosine.

        RETURNS: All texts, and their targets, shape (n_texts, n_labels).
        """
        device = task.views.device
        encoder = self._load_bi_encoder(task)
        network = SplitNetwork(encoder.transformer, device, self.tuned_layers, _CPU_TUNED_LAYERS)

        def encode_texts(texts: list[str]) -> CachedHiddenStates:
            """Prefix and tokenize `texts`, and run the frozen layers on them."""
            prefixed_texts = [encoder.pooling_config.prefix + text for text in texts]
            inputs = encoder.transformer.tokenize_for_classification(
                prefixed_texts, self.max_tokens
            )
            uses_cls = encoder.pooling_config.poolings == ["cls"]
            positions = [[0] if uses_cls else list(range(len(ids))) for ids in inputs.sequences]
            return network.run_frozen_layers(TokenInputs(inputs.sequences, positions))

        text_states = encode_texts(task.texts)
        model = network.build_top_layers(nn.Identity())
        if len(triples):
            rows = triples.ravel()
            triple_states = CachedHiddenStates(
                [text_states.sequences[row] for row in rows],
                [text_states.positions[row] for row in rows],
                3,
            )
            scorer = _ContrastiveScorer(model.embeddings, model.layers, model.head).to(device)
            tuned = self._fit_triples(scorer, triple_states, _BI_ENCODER_BATCH_SIZE, task.seed)
            model = TopLayers(tuned.embeddings, tuned.layers, tuned.head).to(device)
        label_states = encode_texts(list(map(_format_label, task.labels.labels)))
        text_vectors = normalize_l2(predict_logits(model, text_states))
        label_vectors = normalize_l2(predict_logits(model, label_states))

        def compute_block(rows: slice) -> Array:
            return _scores_to_targets(standardize(text_vectors[rows] @ label_vectors.T), task)

        return task.texts, compute_in_blocks(compute_block, len(text_vectors), len(label_vectors))

    def _label_with_cross_encoder(self, task: Task, triples: Array) -> tuple[list[str], Scores]:
        """Fine-tune a cross-encoder on `triples` (n_triples, 3), and rerank label shortlists.

        RETURNS: A sample of the texts, and their targets, shape (n_texts, n_labels).
        """
        labels = task.labels.labels
        encoder = CrossEncoder.load(self.encoder or _DEFAULT_CROSS_ENCODER)
        network = SplitNetwork(encoder, task.views.device, self.tuned_layers, _CPU_TUNED_LAYERS)
        model = network.build_top_layers(build_pair_head(network.network))
        if len(triples):
            pairs = [
                (task.texts[anchor], task.texts[candidate])
                for anchor, *candidates in triples
                for candidate in candidates
            ]
            states = network.run_frozen_layers(encoder.tokenize_pairs(pairs, self.max_tokens, 2))
            model = self._fit_triples(model, states, _CROSS_ENCODER_BATCH_SIZE, task.seed)
        shortlist_size = min(self.shortlist, len(labels))
        features = task.sample(max(1, self.max_pairs // shortlist_size)).views
        text_count = len(features.texts)
        shortlists = _select_shortlists(features, shortlist_size)
        pairs = [
            (_format_label(labels[column]), text)
            for text, shortlist in zip(features.texts, shortlists, strict=True)
            for column in shortlist
        ]
        inputs = encoder.tokenize_pairs(pairs, self.max_tokens, shortlist_size)
        logits = predict_logits(model, network.run_frozen_layers(inputs))
        shortlist_targets = _scores_to_targets(standardize(logits), task)
        row_offsets = np.arange(text_count + 1) * shortlist_size
        targets = csr_matrix(
            (shortlist_targets.ravel(), shortlists.ravel(), row_offsets),
            shape=(text_count, len(labels)),
        )
        return features.texts, compute_in_blocks(
            lambda rows: targets[rows].toarray(), text_count, len(labels)
        )

    def _fit_triples(
        self, model: TopLayers, triple_states: CachedHiddenStates, batch_size: int, seed: int
    ) -> TopLayers:
        """Fine-tune a copy of `model` to rank each triple's positive above its negative."""
        rows = np.arange(len(triple_states))
        targets = np.tile([1.0, 0.0], (len(rows), 1))
        schedule = Schedule(self.learn_rate, epochs=1, batch_size=batch_size)
        return fine_tune(model, triple_states, rows, targets, schedule, seed)


class _ContrastiveScorer(TopLayers):
    """A bi-encoder whose cross-entropy on triples equals the InfoNCE loss."""

    def forward(self, batch: Batch) -> torch.Tensor:
        """Return the positive's logit and the in-batch negatives' logsumexp, (n_triples, 2)."""
        vectors = functional.normalize(super().forward(batch).reshape(batch.texts, 3, -1), dim=-1)
        with torch.autocast(vectors.device.type, enabled=False):
            candidates = torch.cat([vectors[:, 1], vectors[:, 2]])
            logits = vectors[:, 0] @ candidates.T / _CONTRASTIVE_TEMPERATURE
        is_positive = torch.eye(*logits.shape, dtype=torch.bool, device=logits.device)
        negative_logits = logits.masked_fill(is_positive, -torch.inf).logsumexp(dim=1)
        return torch.stack([logits.diagonal(), negative_logits], dim=1)


def _select_shortlists(features: CorpusFeatures, shortlist_size: int) -> Array:
    """Select each text's top labels by embedding similarity and mentions of the label.

    RETURNS (Array): Label indices, shape (n_texts, shortlist_size).
    """
    labels = features.labels.labels
    mentions = LabelMentions.from_texts(features.texts, labels, features.lang)
    blocks = []
    for rows in iter_row_blocks(len(features.texts), len(labels)):
        scores = standardize(features.zero_shot_scorer(features.sentences[rows])[:, :-1])
        scores += mentions.compute_strength(rows) + mentions.match_whole_phrases(rows)
        blocks.append(np.argsort(-scores, kind="stable")[:, :shortlist_size].copy())
    return np.vstack(blocks)


def _format_label(label: Label) -> str:
    """Join the label's name, keywords and description into one text."""
    return ". ".join([label.phrase, *label.hints])


def _scores_to_targets(scores: Array, task: Task) -> Array:
    """Convert ranking scores, shape (n_texts, n_candidates), to targets of the same shape.

    A ranking has no threshold, so multi-label targets are relative to the top label, which gets 1.
    """
    probabilities = softmax(_TARGET_INVERSE_TEMPERATURE * scores, axis=1)
    if task.labels.exclusive:
        return probabilities
    return probabilities / probabilities.max(axis=1, keepdims=True)
