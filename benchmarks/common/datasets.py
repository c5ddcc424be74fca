"""Read and sample the benchmarks' data sets. docs/benchmark.md describes the file format."""

import argparse
import gzip
import json
import random
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from spacy_weak.pairs import join_pair

from .options import BenchmarkError

WORK_SUITE = (
    *("github_issues", "cfpb", "airline_complaints", "humaid_llm"),
    *("scicite", "fomc_llm", "hwu64", "hate_offensive"),
)
# The sets of the work suite whose described_labels.json has prototypes.
DESCRIBED_SUITE = WORK_SUITE[:6]
ADDITIONAL_SUITE = ("patient_survey", "bills")
STANDARD_SUITE = ("agnews_official", "dbpedia", "20news", "r8", "banking77", "yelp", "sst2")
SKEWED_SUITE = ("sst2", "yelp", "agnews")
# Data set and label name of each task that has one rare label against the rest.
RARE_LABELS = (
    ("airline_complaints", "flight attendant complaints"),
    ("airline_complaints", "lost luggage"),
    ("humaid_llm", "requests or urgent needs"),
    ("humaid_llm", "displaced people and evacuations"),
    ("hate_offensive", "hate speech"),
    ("hwu64", "alarm set"),
)
OTHER_LABEL = "other"
_WORK_SUITE_CORPUS_SIZE, _WORK_SUITE_TEST_SIZE = 4000, 1000


@dataclass(frozen=True)
class Record:
    """A text with its gold labels, metadata and the recorded answer of an LLM."""

    text: str
    labels: list[str]
    meta: dict | None = None
    llm_answer: list[str] | None = None

    @property
    def label(self) -> str:
        """The gold label of a single-label record."""
        return self.labels[0]


@dataclass(frozen=True)
class Dataset:
    """A task's labels, the corpus to fit on and the test records to score.

    parents (dict): The parent names of each label in a taxonomy.
    label_fields (dict): More fields of each label's record, such as `description` or `share`.
    """

    name: str
    labels: list[str]
    language: str
    corpus: list[Record]
    test: list[Record]
    exclusive: bool = True
    parents: dict[str, list[str]] = field(default_factory=dict)
    label_fields: dict[str, dict[str, Any]] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: Path) -> Dataset:
        """Read all records, with the taxonomy if there is one."""
        task = _read_task(directory)
        corpus, test = (_read_records(directory / f"{n}.jsonl.gz") for n in ("corpus", "test"))
        dataset = cls(directory.name, task["labels"], task["language"], corpus, test)
        return replace(dataset, exclusive=task["exclusive"], parents=task.get("parents", {}))

    @classmethod
    def read_single_label(cls, directory: Path, held_out: bool = False) -> Dataset:
        """Read the records that have exactly one label, as a flat and exclusive task."""
        dataset = cls.read(directory)
        corpus, test = (
            [record for record in records if len(record.labels) == 1]
            for records in (dataset.corpus, dataset.test)
        )
        dataset = cls(dataset.name, dataset.labels, dataset.language, corpus, test)
        if dataset.name in WORK_SUITE:
            dataset = dataset.truncate(_WORK_SUITE_CORPUS_SIZE, _WORK_SUITE_TEST_SIZE)
        return dataset.hold_out() if held_out else dataset

    @property
    def corpus_texts(self) -> list[str]:
        return [record.text for record in self.corpus]

    @property
    def test_texts(self) -> list[str]:
        return [record.text for record in self.test]

    @property
    def test_labels(self) -> np.ndarray:
        return np.array([record.label for record in self.test])

    def get_label_setting(self) -> list[str] | list[dict]:
        """Return the component's `labels` setting: names, or records if there are more fields."""
        if not self.parents and not self.label_fields:
            return self.labels
        names = [*self.labels, *(name for names in self.parents.values() for name in names)]
        return [
            {"name": name, "parents": self.parents.get(name, []), **self.label_fields.get(name, {})}
            for name in dict.fromkeys(names)
        ]

    def add_true_shares(self) -> Dataset:
        """Return a copy in which each label's `share` is its fraction of the corpus."""
        counts = Counter(record.label for record in self.corpus)
        shares = {name: counts[name] / counts.total() or None for name in self.labels}
        fields = {
            name: self.label_fields.get(name, {}) | {"share": share}
            for name, share in shares.items()
        }
        return replace(self, label_fields=self.label_fields | fields)

    def add_descriptions(self, directory: Path) -> Dataset:
        """Return a copy with the fields in described_labels.json, if `directory` has that file."""
        if not (path := directory / "described_labels.json").exists():
            print(f"{path} does not exist, so {self.name} uses label names.", file=sys.stderr)
            return self
        records = json.loads(path.read_text("utf-8"))
        return replace(self, label_fields={record.pop("name"): record for record in records})

    def truncate(self, corpus_size: int | None, test_size: int | None) -> Dataset:
        """Keep the first records of the corpus and of the test split. None keeps all."""
        return replace(self, corpus=self.corpus[:corpus_size], test=self.test[:test_size])

    def sample(self, corpus_size: int | None, test_size: int | None, seed: int) -> Dataset:
        """Keep random records of the corpus and of the test split. None keeps all."""
        corpus = sample_items(self.corpus, corpus_size, seed)
        return replace(self, corpus=corpus, test=sample_items(self.test, test_size, seed))

    def hold_out(self) -> Dataset:
        """Replace the test split with a quarter of the corpus, for choosing settings."""
        distinct_records = list({record.text: record for record in self.corpus}.values())
        records = sample_items(distinct_records, len(distinct_records), seed=0)
        test_size = len(records) // 4
        return replace(self, corpus=records[test_size:], test=records[:test_size])

    def map_labels(self, name: str, new_labels: dict[str, str]) -> Dataset:
        """Keep the records whose label is a key of `new_labels`, and rename their labels."""
        corpus, test = (
            [replace(r, labels=[new_labels[r.label]]) for r in records if r.label in new_labels]
            for records in (self.corpus, self.test)
        )
        return Dataset(name, list(dict.fromkeys(new_labels.values())), self.language, corpus, test)

    def merge_other_labels(self, labels: list[str], other_label: str = OTHER_LABEL) -> Dataset:
        """Keep `labels` as the task's labels, and give all other records `other_label`."""
        names = {record.label for record in self.corpus + self.test}
        new_labels = {name: name if name in labels else other_label for name in names}
        return replace(self.map_labels(self.name, new_labels), labels=labels)

    def compute_test_weights(self) -> np.ndarray:
        """Return weights (test_count,) that give the test split the corpus's class priors."""
        corpus_counts = Counter(record.label for record in self.corpus)
        test_counts = Counter(record.label for record in self.test)
        return np.array([corpus_counts[r.label] / test_counts[r.label] for r in self.test])


def _read_task(directory: Path) -> dict:
    if not (path := directory / "task.json").exists():
        raise BenchmarkError(f"{path} does not exist. Check DATA_DIRECTORY and --sets.")
    return json.loads(path.read_text("utf-8"))


def _read_records(path: Path) -> list[Record]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [_parse_record(json.loads(line)) for line in file]


def _parse_record(row: dict) -> Record:
    text = join_pair(row["text"], row["text_pair"]) if "text_pair" in row else row["text"].strip()
    return Record(text, row["labels"], row.get("meta"), row.get("llm") or None)


def find_single_label_sets(data_directory: Path, pairs: bool = False) -> dict[str, Path]:
    """Map names to directories, for exclusive sets of single texts or, if `pairs`, of pairs."""
    directories = {}
    for path in (*data_directory.glob("task.json"), *sorted(data_directory.glob("*/task.json"))):
        with gzip.open(path.with_name("test.jsonl.gz"), "rt", encoding="utf-8") as file:
            has_pairs = "text_pair" in json.loads(next(file))
        if _read_task(path.parent)["exclusive"] and has_pairs == pairs:
            directories[path.parent.name] = path.parent
    return directories


def select_by_name[T](available: Mapping[str, T], names: Sequence[str] | None) -> list[T]:
    """Return the values of `names`, or all values if there are no names."""
    if not available or not set(names or ()) <= set(available):
        raise BenchmarkError(
            f"Expected data sets named {', '.join(names or ['anything'])}, but the usable ones in "
            f"DATA_DIRECTORY are: {', '.join(available) or 'none'}. Check the path and --sets."
        )
    return [available[name] for name in names or available]


def read_selected_sets(
    options: argparse.Namespace, default_names: Sequence[str] = ()
) -> Iterable[Dataset]:
    """Lazily read the single-label sets in `--sets`, else `default_names`, else all of them."""
    available = find_single_label_sets(options.data_directory)
    return map(Dataset.read_single_label, select_by_name(available, options.sets or default_names))


def sample_items[T](items: list[T], count: int | None, seed: int) -> list[T]:
    """Return at most `count` random items, or all items in order if `count` is None."""
    return items if count is None else random.Random(seed).sample(items, min(count, len(items)))


def group_by_label(records: list[Record], seed: int) -> dict[str, list[Record]]:
    """Map each label to its records, in random order."""
    groups: dict[str, list[Record]] = {}
    for record in sample_items(records, len(records), seed):
        groups.setdefault(record.label, []).append(record)
    return groups


def sample_per_label(records: list[Record], count: int, seed: int) -> list[Record]:
    return [record for group in group_by_label(records, seed).values() for record in group[:count]]


def skew_records(
    records: list[Record], majority_label: str, ratio: float, seed: int
) -> list[Record]:
    """Keep all records of `majority_label`, and `ratio` times fewer of each other label."""
    groups = group_by_label(records, seed)
    minority_count = max(1, round(len(groups[majority_label]) / ratio))
    return [
        record
        for label, group in groups.items()
        for record in (group if label == majority_label else group[:minority_count])
    ]


def convert_to_examples(records: Iterable[Record]) -> list[tuple[str, str]]:
    """Return the (text, label) pairs that `fit(examples=...)` takes."""
    return [(record.text, record.label) for record in records]
