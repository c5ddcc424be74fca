"""X-Class: Wang, Mekala and Shang, NAACL 2021.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ....algorithms.decomposition import fit_pca
from ....algorithms.gaussian_mixture import fit_gaussian_mixture
from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.sample_selection import select_most_confident
from ....capabilities import Capabilities
from ....encoders.ancestor_matrix import get_ancestor_matrix
from ....encoders.word_encoder import WordBlock, WordEncoder, WordStates
from ....errors import InputError, check_range
from ....labels import Label
from ....utils.arrays import Array, encode_argmax, normalize_l2
from ...task import Task
from .class_words import compute_class_vectors, compute_document_vectors, expand_classes

# The text before and after a phrase. The phrase is never last, because the last token of a text
# gets an embedding like that of punctuation.
_PHRASE_CONTEXTS = (
    ("this text is about ", " and nothing else."),
    ("the topic is ", "."),
    ("here is something on ", " for you to read."),
    ("we talked about the ", " yesterday."),
)


@dataclass(frozen=True)
class XClass(Capabilities):
    """Cluster class-oriented text embeddings with a Gaussian mixture, and keep confident texts.

    encoder (str): Hub name or directory of the model that gives contextual word embeddings.
    min_count (int): Words that occur less often have no static vector.
    max_words (int): The maximum length of a class's word list.
    dimensions (int): The number of PCA components on which the mixture is fitted.
    keep (float): The fraction of each class that the student trains on, most confident first.
    """

    reads_taxonomy = True

    encoder: str = "google-bert/bert-base-uncased"
    min_count: int = 5
    max_words: int = 100
    dimensions: int = 64
    keep: float = 0.5

    def __post_init__(self) -> None:
        for setting in ("min_count", "max_words", "dimensions"):
            check_range("xclass", setting, getattr(self, setting), 1, 10_000)
        check_range("xclass", "keep", self.keep, 0.01, 1)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label("xclass")
        text_count = len(task.texts)
        if text_count < 2:
            raise InputError(
                "Expected texts for the xclass method to cluster, but got only one. Add more."
            )
        encoder = WordEncoder(self.encoder, task.views.device)
        taxonomy = task.labels.taxonomy
        words: dict[str, list[str]] = {}
        assignments = np.zeros(text_count, int)
        weights = np.ones(text_count, np.float32)
        gold_targets = task.known @ get_ancestor_matrix(taxonomy)
        with encoder.open_corpus_states(task.texts) as states:
            corpus = _EncodedCorpus(encoder, states, self.min_count)
            # Breadth first: the texts assigned to a label are clustered among its children.
            queue = [(np.arange(text_count), taxonomy.roots)]
            for rows, siblings in queue:
                assignments[rows] = siblings[0]
                if len(siblings) > 1:
                    labels = tuple(task.labels.labels[label] for label in siblings)
                    documents, classes, class_words = corpus.compute_representations(
                        labels, rows, self.max_words
                    )
                    words.update(zip((label.name for label in labels), class_words, strict=True))
                    example_targets = gold_targets[rows[rows < len(gold_targets)]][:, siblings]
                    clusters, weights[rows] = self._cluster_documents(
                        documents, classes, example_targets
                    )
                    assignments[rows] = np.array(siblings)[clusters]
                for label in siblings:
                    label_rows = rows[assignments[rows] == label]
                    if taxonomy.children[label] and len(label_rows):
                        queue.append((label_rows, taxonomy.children[label]))
        targets = np.zeros((text_count, len(taxonomy.parents)), np.float32)
        targets[np.arange(text_count), assignments] = 1
        pool_sizes = [int(weights.sum())]
        return PseudoLabels(task.texts, targets, weights, pool_sizes=pool_sizes, words=words)

    def _cluster_documents(
        self, document_vectors: Array, class_vectors: Array, example_targets: Array
    ) -> tuple[Array, Array]:
        """Fit a Gaussian mixture that starts from each document's nearest class.

        document_vectors (Array): Shape (n_texts, n_dimensions), with the examples first.
        class_vectors (Array): Shape (n_classes, n_dimensions).
        example_targets (Array): Gold labels, which stay fixed, shape (n_examples, n_classes).
        RETURNS: The class of each text, and a mask of the most confident texts, both (n_texts,).
        """

        def clamp_examples(posterior: Array) -> Array:
            """Overwrite the examples' rows of `posterior` with their normalized gold labels."""
            totals = example_targets.sum(axis=1, keepdims=True)
            posterior[: len(example_targets)] = example_targets / totals
            return posterior

        can_fit_mixture = len(document_vectors) >= 2
        if can_fit_mixture:
            pca = fit_pca(document_vectors, self.dimensions)
            document_vectors = pca.transform(document_vectors)
            class_vectors = pca.transform(class_vectors)
        cosines = normalize_l2(document_vectors) @ normalize_l2(class_vectors).T
        posterior = clamp_examples(encode_argmax(cosines))
        if can_fit_mixture:
            posterior = fit_gaussian_mixture(
                document_vectors,
                posterior,
                rounds=100,
                tolerance=1e-3,
                assign=lambda logits: clamp_examples(softmax(logits, axis=1)),
            )
        # The top probability often rounds to 1, so texts are ranked by the sum of the others.
        uncertainty = (posterior * (1 - encode_argmax(posterior))).sum(axis=1)
        clusters = posterior.argmax(axis=1)
        return clusters, select_most_confident(clusters, -uncertainty, self.keep)


class _EncodedCorpus:
    """A corpus's contextual and static word vectors, shared by all levels of the taxonomy."""

    def __init__(self, encoder: WordEncoder, states: WordStates, min_count: int) -> None:
        self.encoder = encoder
        self.states = states
        frequent_ids, self.static_vectors = states.compute_static_vectors(min_count)
        self.frequent_words = [states.vocabulary[word_id] for word_id in frequent_ids]
        self.static_rows = np.full(len(states.vocabulary), -1)
        self.static_rows[frequent_ids] = np.arange(len(frequent_ids))

    def compute_representations(
        self, labels: tuple[Label, ...], rows: Array, max_words: int
    ) -> tuple[Array, Array, list[list[str]]]:
        """Compute the class vectors of `labels`, and class-oriented vectors of some texts.

        rows (Array): Ascending indices of the texts, shape (n_rows,).
        RETURNS: Document vectors (n_rows, n_dimensions), class vectors (n_labels, n_dimensions),
            and the word list of each class.
        """
        static_vectors, words, seed_ids = self._add_seed_phrases(labels)
        word_lists = expand_classes(static_vectors, seed_ids, max_words)
        class_vectors = compute_class_vectors(static_vectors, word_lists)
        document_vectors = []
        start = 0
        for block in self.states.iter_blocks():
            text_mask = np.isin(np.arange(start, start + block.text_count), rows)
            start += block.text_count
            if text_mask.any():
                document_vectors.append(
                    compute_document_vectors(
                        _select_texts(block, text_mask),
                        self.static_rows,
                        static_vectors,
                        class_vectors,
                    )
                )
        class_words = [[words[word_id] for word_id in word_ids] for word_ids in word_lists]
        return np.vstack(document_vectors), class_vectors, class_words

    def _add_seed_phrases(
        self, labels: tuple[Label, ...]
    ) -> tuple[Array, list[str], list[list[int]]]:
        """Return the frequent words' vectors, extended by label names, keywords and descriptions.

        RETURNS: The extended static vectors (n_words, n_dimensions), the word or phrase of each
            row, and the rows of each label's phrases.
        """
        unassigned_rows = {word: row for row, word in enumerate(self.frequent_words)}
        words = list(self.frequent_words)
        new_vectors = []
        seed_ids: list[list[int]] = [[] for _ in labels]
        phrases = [(index, label.phrase) for index, label in enumerate(labels)]
        phrases += [(index, hint) for index, label in enumerate(labels) for hint in label.hints]
        tokenized_phrases = self.encoder.split([phrase for _, phrase in phrases])
        for (index, phrase), tokens in zip(phrases, tokenized_phrases, strict=True):
            if len(tokens) == 1 and tokens[0] in unassigned_rows:
                seed_ids[index].append(unassigned_rows.pop(tokens[0]))
                continue
            seed_ids[index].append(len(words))
            words.append(phrase)
            new_vectors.append(_embed_phrase(phrase, len(tokens), self.encoder))
        return np.vstack([self.static_vectors, *new_vectors]), words, seed_ids


def _select_texts(block: WordBlock, text_mask: Array) -> WordBlock:
    """Keep the word occurrences of the texts in `text_mask` (n_texts,), and renumber the texts."""
    token_mask = text_mask[block.texts]
    text_indices = (np.cumsum(text_mask) - 1)[block.texts[token_mask]]
    return WordBlock(
        text_indices, block.words[token_mask], block.vectors[token_mask], int(text_mask.sum())
    )


def _embed_phrase(phrase: str, word_count: int, encoder: WordEncoder) -> Array:
    """Average the phrase's word vectors over four template sentences, shape (n_dimensions,)."""
    starts = map(len, encoder.split([before.strip() for before, _ in _PHRASE_CONTEXTS]))
    sentences = encoder.encode([before + phrase + after for before, after in _PHRASE_CONTEXTS])
    spans = [
        vectors[start : start + max(1, word_count)]
        for vectors, start in zip(sentences, starts, strict=True)
    ]
    return np.vstack(spans).astype(np.float32).mean(axis=0)
