"""The search for wrong labels among labelled texts, with the features and noise model of a fit."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..algorithms.label_noise import LabelErrors
from ..encoders.runtime.devices import resolve_device
from ..encoders.script_validation import require_supported_script
from ..errors import InputError
from ..features.corpus_features import CorpusFeatures
from ..methods.auto.embedding_space import EmbeddingSpace
from ..methods.auto.evidence import combine_similarities
from ..methods.auto.evidence_sources import iter_similarity_evidence
from ..methods.auto.example_correction import infer_example_labels
from ..methods.auto.method import Auto
from ..pipeline.component import WeakTextCategorizer
from ..training.preprocessing import learn_cleaning
from ..utils.arrays import Array


@dataclass(frozen=True)
class LabelAuditor:
    """The features of a list of texts, against which their labels can be checked.

    features (CorpusFeatures): Those of the distinct cleaned texts.
    rows (Array): (text_count,). Each input text's index in `features`.
    """

    features: CorpusFeatures
    space: EmbeddingSpace
    rows: Array

    @classmethod
    def from_texts(
        cls, textcat: WeakTextCategorizer, texts: Sequence[str], device: str | None = None
    ) -> LabelAuditor:
        """Clean and encode `texts` as a fit of the unfitted `textcat` does, with the same cache."""
        torch_device = resolve_device(device)
        texts = [text.strip() for text in texts]
        scorer = textcat.text_scorer
        if scorer.cleaner:
            scorer, _ = learn_cleaning(scorer, Counter(texts))
        cleaned_texts = scorer.clean_texts(texts, cached=True)
        row_by_text = {text: row for row, text in enumerate(dict.fromkeys(cleaned_texts))}
        if len(row_by_text) < (min_count := Auto.params.half_weight_text_count):
            raise InputError(
                f"Expected at least {min_count} distinct labelled texts to compare, but got "
                f"{len(row_by_text)}. Label more texts, or check these by hand."
            )
        labels, lang = textcat.label_set.to_model_order(), textcat.lang
        encoders = textcat.model.get_encoders(labels, lang)
        features = CorpusFeatures(list(row_by_text), labels, encoders, torch_device, lang)
        require_supported_script(features.texts, features.encoder.transformer, lang)
        space = EmbeddingSpace.from_features(
            features.blocks, features.ngrams, Auto.neighbours, seed=0, params=Auto.params
        )
        return cls(features, space, np.array([row_by_text[text] for text in cleaned_texts]))

    @property
    def label_names(self) -> tuple[str, ...]:
        """The label names, in the order of `LabelErrors.suggested_columns`."""
        return self.features.labels.names

    def find_errors(self, observed_names: Sequence[str]) -> LabelErrors:
        """Estimate the error of each input text's label in `observed_names`.

        The copies of a text share one row of targets, so that none is predicted from another.
        """
        column_by_name = {name: column for column, name in enumerate(self.label_names)}
        columns = [column_by_name[name] for name in observed_names]
        observed = np.eye(len(column_by_name), dtype=np.float32)[columns]
        targets = np.zeros((len(self.features.texts), len(column_by_name)), np.float32)
        np.add.at(targets, self.rows, observed)
        targets /= targets.sum(axis=1, keepdims=True)
        zero_shot = combine_similarities(
            list(iter_similarity_evidence(self.features, self.space.params))
        )
        posterior = infer_example_labels(np.arange(len(targets)), targets, zero_shot, self.space)
        return LabelErrors.from_posterior(posterior[self.rows], observed)
