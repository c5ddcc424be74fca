"""Seed words of each label, for the keyword-based methods."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from ....errors import InputError, format_values
from ...task import Task
from .word_vectors import filter_content_words

_MAX_WORDS_FROM_EXAMPLES = 10

# Maps texts to the words of each text.
WordSplitter = Callable[[Sequence[str]], list[list[str]]]


def extract_label_words(task: Task, split_words: WordSplitter) -> list[list[str]]:
    """Return, per label, the distinct words of its name, keywords and description.

    Stop words, and words that several labels have, are removed unless none would remain.
    """
    lang = task.views.lang
    words_by_label = []
    for label in task.labels.labels:
        phrases = split_words([label.phrase, *label.keywords])
        # A name or keyword is retained even if it has only stop words.
        word_lists = [filter_content_words(phrase, lang) or phrase for phrase in phrases]
        word_lists.append(filter_content_words(split_words([label.description])[0], lang))
        words_by_label.append(list(dict.fromkeys(chain(*word_lists))))
    return _remove_shared_words(words_by_label)


def select_seed_words(
    method_name: str, task: Task, split_words: WordSplitter, tokenized_texts: list[list[str]]
) -> list[list[str]]:
    """Return, per label, its words that occur in the corpus and its examples' top TF-IDF words.

    method_name (str): Names the method in the error for a label with no seed word.
    tokenized_texts (list[list[str]]): The words of each text of the task.
    """
    document_counts = Counter(chain(*map(set, tokenized_texts)))
    seeds_by_label = []
    for label_words, example_mask in zip(
        extract_label_words(task, split_words), task.known.T, strict=True
    ):
        example_words = chain(*(tokenized_texts[row] for row in np.flatnonzero(example_mask)))
        term_counts = Counter(filter_content_words(list(example_words), task.views.lang))
        tfidf = {
            word: count * np.log(len(tokenized_texts) / document_counts[word])
            for word, count in term_counts.items()
            # A word that occurs only in the examples could not label any other text.
            if document_counts[word] > count
        }
        top_words = sorted(tfidf, key=lambda word: -tfidf[word])[:_MAX_WORDS_FROM_EXAMPLES]
        candidates = dict.fromkeys([*label_words, *top_words])
        seeds_by_label.append([word for word in candidates if document_counts[word]])
    empty_labels = [
        name for name, seeds in zip(task.labels.names, seeds_by_label, strict=True) if not seeds
    ]
    if empty_labels:
        raise InputError(
            f"The {method_name} method needs seed words that occur in the corpus, but found none "
            f"for {format_values(empty_labels)}. Add keywords that occur in the texts, or use the "
            "auto method."
        )
    return _remove_shared_words(seeds_by_label)


def _remove_shared_words(words_by_label: list[list[str]]) -> list[list[str]]:
    """Remove words that belong to several labels, unless a label would have no word left."""
    label_counts = Counter(chain(*words_by_label))
    return [
        [word for word in words if label_counts[word] == 1] or words for words in words_by_label
    ]
