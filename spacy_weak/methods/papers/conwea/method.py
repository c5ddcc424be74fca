"""ConWea: Mekala and Shang, ACL 2020. docs/methods.md lists the differences from the paper."""

import math
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.special import softmax

from ....algorithms.pseudo_labels import PseudoLabels
from ....algorithms.sample_selection import balance_weights
from ....encoders.word_encoder import WordEncoder
from ....errors import check_range
from ....finetuning.training_loop import Schedule, fine_tune, predict_logits
from ....utils.arrays import Array, compute_margins, encode_argmax
from ....utils.progress import show_progress
from ...task import Task
from ..common.keywords import select_seed_words
from ..common.word_classifier import WordCnn
from ..common.word_vectors import WordCorpus, filter_content_words
from .senses import find_senses, score_keywords

_SENSE_SEPARATOR = "#"
_MAX_TEXT_CHARACTERS = 1000
_MIN_WORD_COUNT = 2
_NEW_KEYWORDS_PER_ROUND = 5
_SCHEDULE = Schedule(3e-3, epochs=5, batch_size=64, min_steps=100)

# For each seed word of one label, the vocabulary IDs of its senses.
SeedSenses = list[list[int]]


@dataclass(frozen=True)
class ConWea:
    """Disambiguate the seed words, then alternate between training a CNN and adding keywords.

    encoder (str): Hub name or directory of the model that gives contextual word embeddings.
    max_texts (int): The size of the random sample that the method labels.
    rounds (int): The number of rounds of pseudo-labelling, training and keyword expansion. The
        first round selects the sense of each seed word, and adds no keywords.
    senses (bool): Whether to disambiguate word senses.
    """

    encoder: str = "google-bert/bert-base-uncased"
    max_texts: int = 6000
    rounds: int = 3
    senses: bool = True

    def __post_init__(self) -> None:
        check_range("conwea", "max_texts", self.max_texts, 1, 50_000)
        check_range("conwea", "rounds", self.rounds, 1, 100)

    def __call__(self, task: Task) -> PseudoLabels:
        task.require_one_label("conwea")
        task = task.sample(self.max_texts)
        corpus, senses_by_label = self._contextualize_corpus(task)
        word_vectors = corpus.train_word_vectors(task.seed)
        initial_model = WordCnn(word_vectors, len(senses_by_label), task.seed)
        initial_model.to(task.views.device)
        keywords = [list(chain(*seed_senses)) for seed_senses in senses_by_label]
        pool_sizes = []
        with show_progress("Labelling", self.rounds, "rounds") as progress_bar:
            for round_index in range(self.rounds):
                rows, targets = _label_by_keywords(task, corpus, keywords)
                weights = balance_weights(np.ones(len(rows)), targets)
                model = fine_tune(
                    initial_model, corpus, rows, targets, _SCHEDULE, task.seed, weights=weights
                )
                posterior = task.clamp_example_rows(softmax(predict_logits(model, corpus), axis=1))
                scores = score_keywords(corpus.term_counts, encode_argmax(posterior))
                if round_index == 0:
                    seed_ids = _select_seed_senses(senses_by_label, scores)
                keywords = _expand_keywords(seed_ids, scores, posterior.sum(axis=0), round_index)
                pool_sizes.append(len(rows))
                progress_bar.update()
        words = {
            name: _format_keywords(corpus, senses_by_label[label], keywords[label])
            for label, name in enumerate(task.labels.names)
        }
        weights = (corpus.lengths > 0).astype(np.float32)
        return PseudoLabels(task.texts, posterior, weights, pool_sizes=pool_sizes, words=words)

    def _contextualize_corpus(self, task: Task) -> tuple[WordCorpus, list[SeedSenses]]:
        """Build a corpus of content words in which each word sense, such as "bank#2", has an ID.

        RETURNS: The corpus, and the senses of each label's seed words.
        """
        encoder = WordEncoder(self.encoder, task.views.device)
        truncated_texts = [text[:_MAX_TEXT_CHARACTERS] for text in task.texts]
        tokenized_texts = encoder.split(truncated_texts)
        seeds_by_label = select_seed_words("conwea", task, encoder.split, tokenized_texts)
        seed_words = set(chain(*seeds_by_label))
        tokens = list(chain(*tokenized_texts))
        content_words = seed_words.union(filter_content_words(list(set(tokens)), task.views.lang))
        senses = np.zeros(len(tokens), int)
        if self.senses:
            with encoder.open_corpus_states(truncated_texts) as states:
                candidate_ids, seed_word_ids = (
                    [index for index, word in enumerate(states.vocabulary) if word in word_set]
                    for word_set in (content_words, seed_words)
                )
                word_ids = np.concatenate(states.words)
                senses = find_senses(
                    states.open_memory_map(), word_ids, candidate_ids, seed_word_ids, task.seed
                )
        suffixes = (f"{_SENSE_SEPARATOR}{sense}" if sense else "" for sense in senses)
        tagged_texts = [[word + next(suffixes) for word in words] for words in tokenized_texts]
        tagged_texts = [
            [word for word in words if _strip_sense(word) in content_words]
            for words in tagged_texts
        ]
        tagged_seeds = {word for word in chain(*tagged_texts) if _strip_sense(word) in seed_words}
        corpus = WordCorpus.from_words(tagged_texts, _MIN_WORD_COUNT, tagged_seeds)
        sense_ids: dict[str, list[int]] = {}
        for word_id, word in enumerate(corpus.vocabulary):
            sense_ids.setdefault(_strip_sense(word), []).append(word_id)
        return corpus, [[sense_ids[word] for word in seeds] for seeds in seeds_by_label]


def _strip_sense(word: str) -> str:
    """Remove any sense suffix, so that "bank#2" becomes "bank"."""
    return word.rpartition(_SENSE_SEPARATOR)[0] or word


def _label_by_keywords(
    task: Task, corpus: WordCorpus, keywords: list[list[int]]
) -> tuple[Array, Array]:
    """Give each text the label with the most keyword matches, and skip ties.

    Tied texts are used only if no text would be labelled otherwise.

    The examples are always included, with their gold labels.

    keywords (list[list[int]]): The vocabulary IDs of each label's keywords.
    RETURNS: Row indices, shape (n_rows,), and their targets, shape (n_rows, n_labels).
    """
    match_counts = np.hstack([corpus.term_counts[:, ids].sum(axis=1).A for ids in keywords])
    is_labelled = compute_margins(match_counts) > 0
    is_labelled[: len(task.known)] = True
    rows = np.flatnonzero(is_labelled if is_labelled.any() else match_counts.any(axis=1))
    return rows, task.clamp_example_rows(encode_argmax(match_counts))[rows]


def _select_seed_senses(senses_by_label: list[SeedSenses], scores: Array) -> list[list[int]]:
    """Return, per label, the vocabulary ID of the top-scoring sense of each seed word.

    A tie goes to the first sense, which is the most frequent.

    scores (Array): Keyword scores, shape (n_labels, vocabulary_size).
    """
    return [
        [sense_ids[label_scores[sense_ids].argmax()] for sense_ids in seed_senses]
        for seed_senses, label_scores in zip(senses_by_label, scores, strict=True)
    ]


def _expand_keywords(
    seed_ids: list[list[int]], scores: Array, class_sizes: Array, round_index: int
) -> list[list[int]]:
    """Append the top-scoring words to each label's seeds. A word can join only its best label.

    scores (Array): Keyword scores, shape (n_labels, vocabulary_size).
    class_sizes (Array): The expected number of texts per label, shape (n_labels,).
    """
    scores = np.where(scores == scores.max(axis=0), scores, 0)
    scores[:, list(chain(*seed_ids))] = 0
    keywords = []
    for label_seeds, label_scores, class_size in zip(seed_ids, scores, class_sizes, strict=True):
        count = min(_NEW_KEYWORDS_PER_ROUND * round_index, int(math.log(class_size + 1, 1.5)))
        top_ids = np.argsort(-label_scores, kind="stable")[:count]
        keywords.append([*label_seeds, *top_ids[label_scores[top_ids] > 0].tolist()])
    return keywords


def _format_keywords(
    corpus: WordCorpus, seed_senses: SeedSenses, keyword_ids: list[int]
) -> list[str]:
    """List a label's keywords for the report, starting with the senses of ambiguous seed words.

    A rejected sense has the prefix "not ".
    """
    ambiguous_ids = [word_id for ids in seed_senses if len(ids) > 1 for word_id in ids]
    return [
        ("" if word_id in keyword_ids else "not ") + _format_sense(corpus, word_id)
        for word_id in dict.fromkeys([*ambiguous_ids, *keyword_ids])
    ]


def _format_sense(corpus: WordCorpus, word_id: int) -> str:
    """Return the word, followed by its two most associated words if it has several senses."""
    word = _strip_sense(corpus.vocabulary[word_id])
    if word == corpus.vocabulary[word_id]:
        return word
    has_sense = corpus.term_counts[:, word_id].toarray() > 0
    targets = np.hstack([has_sense, ~has_sense]).astype(np.float32)
    scores = score_keywords(corpus.term_counts, targets)[0]
    top_ids = np.argsort(-scores, kind="stable")[:10]
    context_words = dict.fromkeys(
        _strip_sense(corpus.vocabulary[index]) for index in top_ids if scores[index] > 0
    )
    gloss = ", ".join([other for other in context_words if other != word][:2])
    return f"{word} ({gloss or 'rare sense'})"
