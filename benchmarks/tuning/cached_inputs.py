"""Compute the inputs of `auto` for many corpus variants, and cache them. No test row is used."""

import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_matrix
from sklearn.metrics import f1_score

from spacy_weak.algorithms.top_k_scores import to_dense
from spacy_weak.encoders.sentence_encoder import SentenceEncoder, get_default_encoder
from spacy_weak.features.boilerplate_detection import find_boilerplate
from spacy_weak.features.corpus_features import CorpusFeatures
from spacy_weak.features.privacy_filter import is_public
from spacy_weak.labels import THRESHOLD, LabelSet
from spacy_weak.methods.auto.embedding_space import EmbeddingSpace
from spacy_weak.methods.auto.evidence import Evidence
from spacy_weak.methods.auto.evidence_sources import make_answer_evidence, make_encoder_evidence
from spacy_weak.methods.auto.hyperparameters import DEFAULT_HYPERPARAMETERS, Hyperparameters
from spacy_weak.methods.auto.method import Auto
from spacy_weak.methods.auto.teacher import query_teachers
from spacy_weak.methods.task import Task
from spacy_weak.text.cleaning import Cleaner

from ..common.corpus_variants import generate_cases
from ..common.datasets import DESCRIBED_SUITE, SKEWED_SUITE, WORK_SUITE, Dataset, skew_records

_SETS_WITH_TEACHER = (*WORK_SUITE, "agnews", "banking77", "dbpedia", "r8", "sst2", "trec", "yelp")
DEFAULT_SETS = (
    *_SETS_WITH_TEACHER,
    *("reuters", "yahoo", "thucnews_zh"),
    *("sst3", "sst5", "reviews", "emotions", "reactions", "tones"),
)
_MAX_TEXT_COUNT = 2500
# Tasks that derive from one source form a family, which cross-validation holds out together.
_FAMILIES = {
    **dict.fromkeys(("sst2", "sst3", "sst5", "reviews"), "sst"),
    **dict.fromkeys(("emotions", "reactions", "tones"), "goemotions"),
    "r8": "reuters",
}


@dataclass
class MethodInputs:
    """The arrays from which `auto` labels one corpus.

    group (str): The kind of evidence: "names", "teacher", "prototypes" or "examples".
    gold (np.ndarray): The gold column of each text, (text_count,).
    logits (np.ndarray): The encoder's zero-shot logits, (text_count, label_count).
    example_indices (np.ndarray): The texts whose labels the fit receives. They are not scored.
    """

    family: str
    group: str
    gold: np.ndarray
    embeddings: np.ndarray
    ngrams: csr_matrix
    labels: LabelSet
    logits: np.ndarray
    teacher_sources: list[Evidence]
    example_indices: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    spaces: dict[tuple, EmbeddingSpace] = field(default_factory=dict)

    def get_space(self, params: Hyperparameters) -> EmbeddingSpace:
        if (key := (params.dimensions, params.lsa_weight)) not in self.spaces:
            blocks = [(self.embeddings, 1.0)]
            self.spaces[key] = EmbeddingSpace.from_features(
                blocks, self.ngrams, Auto.neighbours, 0, params
            )
        return replace(self.spaces[key], params=params)

    def get_evidence(self, params: Hyperparameters) -> list[Evidence]:
        identity = np.eye(self.logits.shape[1], dtype=np.float32)
        targets = identity[self.gold[self.example_indices]]
        return [
            make_encoder_evidence(self.logits, self.labels, params),
            *self.teacher_sources,
            make_answer_evidence("examples", self.example_indices, targets, params),
        ]

    def compute_macro_f1(self, scores: np.ndarray) -> float:
        """Return the mean F1 of `scores` (text_count, label_count) over the gold labels."""
        gold, predicted = self._drop_examples(scores)
        correct_counts, gold_counts, predicted_counts = (
            np.bincount(columns, minlength=scores.shape[1])
            for columns in (gold[gold == predicted], gold, predicted)
        )
        is_present = gold_counts > 0
        f1s = 2 * correct_counts[is_present] / (gold_counts + predicted_counts)[is_present]
        return 100 * f1s.mean()

    def compute_accuracy(self, scores: np.ndarray) -> float:
        return 100 * np.equal(*self._drop_examples(scores)).mean()

    def _drop_examples(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the gold and predicted columns of the texts that are not examples."""
        indices = self.example_indices
        return np.delete(self.gold, indices), np.delete(scores.argmax(axis=1), indices)


@dataclass(frozen=True)
class InputBuilder:
    """Encode corpora as a fit does. `encoder` None means each language's default."""

    encoder: str | None
    seed: int
    data_directory: Path

    def load_inputs(self, dataset: Dataset, directory: Path) -> list[MethodInputs]:
        """Read a data set's inputs from `directory`, computing them first if they are absent."""
        if not (path := directory / f"{dataset.name}-seed{self.seed}.pickle").exists():
            all_inputs = list(self._generate_without_teacher(dataset))
            if dataset.name in _SETS_WITH_TEACHER:
                all_inputs += self._generate_with_teacher(dataset)
            for inputs in all_inputs:
                inputs.get_space(DEFAULT_HYPERPARAMETERS)
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(all_inputs))
        return pickle.loads(path.read_bytes())

    def create_multi_label_scorer(self, dataset: Dataset) -> Callable[[Hyperparameters], float]:
        """Return a function from hyperparameters to the example-F1 of the pseudo-labels."""
        gold = {record.text: record.labels for record in dataset.corpus[: 2 * _MAX_TEXT_COUNT]}
        labels = LabelSet.parse(dataset.get_label_setting(), exclusive=False).to_model_order()
        task, gold = self._create_task(gold, labels, dataset.language)
        gold_mask = np.array([np.isin(labels.names, names) for names in gold.values()])

        def compute_example_f1(candidate: Hyperparameters) -> float:
            class CandidateAuto(Auto):
                params = candidate

            predicted_mask = to_dense(CandidateAuto()(task).targets) >= THRESHOLD
            return 100 * f1_score(gold_mask, predicted_mask, average="samples", zero_division=0)

        return compute_example_f1

    def _generate_without_teacher(self, dataset: Dataset) -> Iterator[MethodInputs]:
        """Yield each corpus variant. The work suite and sets with many labels are not varied."""
        for case in generate_cases(dataset, self.seed + 1):
            if case.kind in ("whole", "9:1", "30:1", "50 texts", "200 texts", "empty label"):
                sample = case.dataset.sample(_MAX_TEXT_COUNT, None, self.seed + 1)
                yield self._compute_inputs(sample, Auto(teacher_texts=0))
            if dataset.name in WORK_SUITE or len(dataset.labels) > 50:
                return

    def _generate_with_teacher(self, dataset: Dataset) -> Iterator[MethodInputs]:
        """Yield the whole corpus, three draws of examples, and any described or skewed variants."""
        yield (inputs := self._compute_inputs(dataset, Auto()))
        order = np.random.default_rng(self.seed + 1).permutation(len(inputs.gold))
        groups = [order[inputs.gold[order] == column] for column in np.unique(inputs.gold)]
        for indices in (
            order[:100],
            np.concatenate([group[:8] for group in groups]),
            np.concatenate([group[: (3, 1, 1, 0)[i % 4]] for i, group in enumerate(groups)]),
        ):
            yield replace(inputs, group="examples", example_indices=indices)
        if dataset.name in DESCRIBED_SUITE:
            described = dataset.add_descriptions(self.data_directory / dataset.name)
            yield replace(self._compute_inputs(described, Auto()), group="prototypes")
        if dataset.name in SKEWED_SUITE:
            for majority_label in (dataset.labels[0], dataset.labels[-1]):
                corpus = skew_records(dataset.corpus, majority_label, 9, self.seed)
                yield self._compute_inputs(replace(dataset, corpus=corpus), Auto())

    def _create_task(
        self, gold: dict[str, Any], labels: LabelSet, language: str
    ) -> tuple[Task, dict[str, Any]]:
        """Clean the texts as a fit does, and return the task and `gold` keyed by cleaned text."""
        encoder = _load_encoder(self.encoder or get_default_encoder(language))
        boilerplate = find_boilerplate(
            dict.fromkeys(gold, 1), lambda text: is_public(text, encoder.transformer)
        )[0]
        gold = dict(zip(map(Cleaner(language, boilerplate), gold), gold.values(), strict=True))
        device = torch.device("cpu")
        features = CorpusFeatures(list(gold), labels.to_model_order(), [encoder], device, language)
        return Task(features, np.zeros((0, len(labels.names))), seed=self.seed), gold

    def _compute_inputs(self, dataset: Dataset, method: Auto) -> MethodInputs:
        gold = {record.text: record.label for record in dataset.corpus}
        task, gold = self._create_task(
            gold, LabelSet.parse(dataset.get_label_setting()), dataset.language
        )
        evidence = list(query_teachers(task, method.teacher_settings, DEFAULT_HYPERPARAMETERS))
        names = task.labels.names
        keep_mask = np.isin(np.arange(len(gold)), task.sample_rows(_MAX_TEXT_COUNT))
        for source in evidence:
            keep_mask[source.rows] = True
        features = task.views.select_rows(np.flatnonzero(keep_mask))
        return MethodInputs(
            family=_FAMILIES.get(dataset.name, dataset.name),
            group="teacher" if method.teacher_texts else "names",
            gold=np.array([names.index(gold[text]) for text in features.texts]),
            embeddings=features.sentences,
            ngrams=features.ngrams,
            labels=task.labels,
            logits=features.zero_shot_logits,
            teacher_sources=[source.select_subset(keep_mask, len(names)) for source in evidence],
        )


@cache
def _load_encoder(name: str) -> SentenceEncoder:
    return SentenceEncoder.load(name, None, window=128, max_windows=8)
