"""The texts of a fit, as one table with a row per distinct cleaned text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ..features.boilerplate_detection import BoilerplatePhrase
from ..features.metadata import Metadata
from ..utils.arrays import Array

# The row of a text that is not in the corpus, such as one that a method generated.
MISSING_ROW = -1


@dataclass(frozen=True, kw_only=True)
class TrainingCorpus:
    """Aligned columns that describe the distinct cleaned texts of a fit.

    The labelled examples come first, then the other sampled texts, then the unsampled texts.
    A raw text is an input text without its outer whitespace. Cleaning can map several raw texts
    to one row: the fit learns from that row once, and the report lists each raw text.

    texts (list[str]): The cleaned text of each row.
    row_by_text (dict[str, int]): The inverse of `texts`.
    raw_texts (list[str]): The distinct raw texts, grouped by row.
    raw_offsets (Array): Shape (row_count + 1,). The start of each row's group in `raw_texts`.
    counts (Array): Shape (row_count,). Occurrences in the unlabelled input.
    weights (Array): Shape (row_count,). The importance weight of a sampled row, else its count.
    pattern_masks (dict[int, Array]): For each row that matches a label pattern, the matching
        labels, of shape (label_count,).
    example_targets (Array): Shape (example_count, label_count).
    purposes (dict[int, str]): The purpose of each example row that is not a random sample.
    encoded_count (int): The number of leading rows that are examples or sampled.
    sampled_rows (Array): The sampled rows of the unlabelled input, in input order.
    unsampled_rows (Array): Its other rows. Either array can include examples.
    metadata (Metadata | None): The metadata of the encoded rows.
    oracle_texts (list[str]): The encoded rows as the user passed them. Empty without an oracle.
    raw_example_texts (list[str]): The examples' raw texts, even if cleaning leaves nothing.
    example_label_names (set[str]): The labels that have an example.
    boilerplate (list[BoilerplatePhrase]): The phrases that cleaning removed.
    """

    texts: list[str]
    row_by_text: dict[str, int]
    raw_texts: list[str]
    raw_offsets: Array
    counts: Array
    weights: Array
    pattern_masks: dict[int, Array]
    example_targets: Array
    purposes: dict[int, str]
    encoded_count: int
    sampled_rows: Array
    unsampled_rows: Array
    raw_example_texts: list[str]
    example_label_names: set[str]
    boilerplate: list[BoilerplatePhrase]
    metadata: Metadata | None
    oracle_texts: list[str]

    @property
    def example_count(self) -> int:
        """The number of distinct labelled examples."""
        return len(self.example_targets)

    def get_texts(self, rows: Iterable[int]) -> list[str]:
        """Return the cleaned text of each of `rows`."""
        return [self.texts[row] for row in rows]

    def get_raw_texts(self, row: int) -> list[str]:
        """Return the distinct input texts that cleaning maps to the text at `row`."""
        return self.raw_texts[self.raw_offsets[row] : self.raw_offsets[row + 1]]

    def find_rows(self, texts: Iterable[str]) -> Array:
        """Return the index in `self.texts` of each of the cleaned `texts`, or -1 if absent."""
        return np.array([self.row_by_text.get(text, MISSING_ROW) for text in texts], int)

    def get_weights(self, rows: Array) -> Array:
        """Return the importance weight of the text at each index in `rows`, or 0 for index -1."""
        weights = np.zeros(len(rows))
        is_present = rows != MISSING_ROW
        weights[is_present] = self.weights[rows[is_present]]
        return weights

    def select_pattern_masks(self, rows: Array) -> dict[int, Array]:
        """Return `{i: label mask}` for each text `rows[i]` that matches a label's `patterns`.

        A mask has shape (label_count,), and marks the labels whose patterns match.
        """
        masks = self.pattern_masks
        return {index: masks[row] for index, row in enumerate(rows.tolist()) if row in masks}

    def find_raw_texts(self, text: str) -> list[str]:
        """Return the input texts that clean to `text`, or `[text]` if it is not in the corpus."""
        row = self.row_by_text.get(text)
        return [text] if row is None else self.get_raw_texts(row)

    def reclean_text(self, clean: Callable[[str], str], text: str) -> str:
        """Look up the raw original of the cleaned `text`, and return `clean(original)`.

        Return `text` unchanged if it equals its original, or is not in the corpus.
        """
        raw_text = self.find_raw_texts(text)[0]
        return text if raw_text == text else clean(raw_text)
