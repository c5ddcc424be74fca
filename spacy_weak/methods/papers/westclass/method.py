"""WeSTClass: Meng, Shen, Zhang and Han, CIKM 2018.

docs/methods.md lists the differences from the paper.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import softmax

from ....algorithms.pseudo_labels import PseudoLabels
from ....errors import check_range
from ....finetuning.target_updates import self_train, smooth_labels
from ....finetuning.training_loop import Schedule, fine_tune, predict_logits
from ....utils.arrays import Array
from ....utils.limits import check_limit
from ...task import Task
from ..common.keywords import select_seed_words
from ..common.word_classifier import WordCnn
from ..common.word_vectors import WordCorpus, filter_content_words, split_words
from .von_mises_fisher import expand_seed_words, generate_pseudo_documents, sample_directions

_BACKGROUND_FRACTION = 0.2
_BATCH_SIZE = 256
_MAX_DOCUMENTS = 100_000
_PRETRAINING_SCHEDULE = Schedule(3e-3, epochs=20, batch_size=_BATCH_SIZE)
_SELF_TRAINING_LEARN_RATE = 3e-4


@dataclass(frozen=True)
class WeSTClass:
    """Pre-train a CNN on pseudo-documents sampled near the seed words, and self-train it.

    min_count (int): Words that occur less often are dropped, except for seed words.
    documents (int): The number of pseudo-documents per label.
    steps (int): The number of optimizer steps of self-training.
    """

    min_count: int = 5
    documents: int = 500
    steps: int = 500

    def __post_init__(self) -> None:
        check_range("westclass", "min_count", self.min_count, 1, 10_000)
        check_range("westclass", "documents", self.documents, 1, 10_000)
        check_range("westclass", "steps", self.steps, 0, 100_000)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label("westclass")
        check_limit(
            "The westclass method",
            self.documents * len(task.labels.names),
            _MAX_DOCUMENTS,
            "pseudo-documents",
            "Lower `documents`.",
        )
        corpus, seed_ids = self._build_corpus(task)
        word_vectors = corpus.train_word_vectors(task.seed)
        keywords = expand_seed_words(word_vectors, seed_ids)
        model = self._pretrain_model(task, corpus, word_vectors, keywords)
        if self.steps:
            schedule = Schedule(
                _SELF_TRAINING_LEARN_RATE, epochs=0, batch_size=_BATCH_SIZE, min_steps=self.steps
            )
            model = self_train(model, corpus, task.known, schedule, task.seed)
        posterior = task.clamp_example_rows(softmax(predict_logits(model, corpus), axis=1))
        words = {
            name: [corpus.vocabulary[word_id] for word_id in word_ids]
            for name, word_ids in zip(task.labels.names, keywords, strict=True)
        }
        weights = (corpus.lengths > 0).astype(np.float32)
        return PseudoLabels(task.texts, posterior, weights, words=words)

    def _build_corpus(self, task: Task) -> tuple[WordCorpus, list[list[int]]]:
        """Return the corpus reduced to content and seed words, and each label's seed word IDs."""
        tokenized_texts = split_words(task.texts)
        seeds_by_label = select_seed_words("westclass", task, split_words, tokenized_texts)
        seed_words = set(chain(*seeds_by_label))
        distinct_words = list(set(chain(*tokenized_texts)))
        content_words = seed_words.union(filter_content_words(distinct_words, task.views.lang))
        filtered_texts = [
            [word for word in words if word in content_words] for words in tokenized_texts
        ]
        corpus = WordCorpus.from_words(filtered_texts, self.min_count, seed_words)
        return corpus, [list(map(corpus.vocabulary.index, seeds)) for seeds in seeds_by_label]

    def _pretrain_model(
        self, task: Task, corpus: WordCorpus, word_vectors: Array, keywords: list[Array]
    ) -> WordCnn:
        """Generate pseudo-documents for each label, and train a new CNN on them.

        word_vectors (Array): Unit vectors, shape (vocabulary_size, n_dimensions).
        keywords (list[Array]): The vocabulary IDs of each label's keywords.
        """
        rng = np.random.default_rng(task.seed)
        word_frequencies = np.bincount(np.concatenate(corpus.texts)) / corpus.lengths.sum()
        documents: list[Array] = []
        for word_ids in keywords:
            documents += generate_pseudo_documents(
                word_vectors,
                sample_directions(word_vectors[word_ids], self.documents, rng),
                word_frequencies,
                background_fraction=_BACKGROUND_FRACTION,
                document_length=int(np.ceil(corpus.lengths.mean())),
                rng=rng,
            )
        one_hot_targets = np.eye(len(keywords)).repeat(self.documents, axis=0)
        targets = smooth_labels(one_hot_targets, _BACKGROUND_FRACTION)
        model = WordCnn(word_vectors, len(keywords), task.seed).to(task.views.device)
        pseudo_corpus = WordCorpus(corpus.vocabulary, documents)
        rows = np.arange(len(documents))
        return fine_tune(model, pseudo_corpus, rows, targets, _PRETRAINING_SCHEDULE, task.seed)
