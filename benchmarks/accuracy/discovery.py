"""Discover labels in 1,500 corpus texts, and compare their test predictions with the gold labels.

BERTopic runs with its defaults on the same embeddings, if it is installed. Install it in a separate
environment, because it needs an older NumPy. Times are CPU seconds after the corpus is encoded,
which both need. `--part missing` withholds every third gold label, and measures whether discovery
proposes those and no others.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from sklearn.metrics import normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from spacy_weak.discovery.discover import discover_label_clusters

from ..common.datasets import Dataset, read_selected_sets
from ..common.options import add_held_out_argument
from ..common.results import Row, average_rows
from ..common.runner import create_component, predict_cached_labels

_DEFAULT_SETS = ("hwu64", "banking77", "airline_complaints", "agnews", "bills")
_CORPUS_SIZE, _TEST_SIZE = 1500, 500
_WITHHELD_LABEL_INTERVAL = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--part", choices=["all", "missing"], default="all")
    add_held_out_argument(parser)


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    has_bertopic = options.part == "all" and find_spec("bertopic")
    rows: list[Row] = []
    for full_dataset in read_selected_sets(options, _DEFAULT_SETS):
        dataset = full_dataset.hold_out() if options.held_out else full_dataset
        dataset = dataset.truncate(_CORPUS_SIZE, _TEST_SIZE)
        if options.part == "missing":
            row = measure_proposals(dataset, options)
        else:
            corpus_embeddings, test_embeddings = encode_texts(dataset, options.encoder)
            row = measure_discovery(dataset, options)
            if has_bertopic:
                row |= measure_bertopic(dataset, corpus_embeddings, test_embeddings)
        rows.append({"name": dataset.name} | row)
        yield rows[-1]
    yield average_rows("mean", rows)


def encode_texts(dataset: Dataset, encoder: str | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the embeddings of the corpus and of the test texts, which also fills the cache."""
    scorer = create_component(dataset, encoder).text_scorer
    corpus, test = (
        scorer.embed_and_score(texts)[0] for texts in (dataset.corpus_texts, dataset.test_texts)
    )
    return corpus, test


def measure_discovery(dataset: Dataset, options: argparse.Namespace) -> Row:
    """Score a default fit on the discovered labels."""
    start_time = time.process_time()
    records = discover_label_clusters(
        dataset.corpus_texts, lang=dataset.language, encoder=options.encoder, seed=options.seed
    ).to_records()
    seconds = time.process_time() - start_time
    textcat = create_component(dataset, options.encoder, labels=records)
    textcat.fit(dataset.corpus_texts, seed=options.seed)
    predicted = predict_cached_labels(textcat, dataset.test_texts)
    names = [record["name"] for record in records]
    scores = score_partition(dataset.test_labels, predicted)
    return scores | {"label_count": len(records), "seconds": seconds, "names": names}


def measure_bertopic(
    dataset: Dataset, corpus_embeddings: np.ndarray, test_embeddings: np.ndarray
) -> Row:
    """Score BERTopic's defaults, for which outliers are one class, and its nearest topics.

    The time of the first data set includes the compilation of UMAP, which every new process needs.
    """
    from bertopic import BERTopic

    start_time = time.process_time()
    model = BERTopic(language="english" if dataset.language == "en" else "multilingual")
    model.fit(dataset.corpus_texts, corpus_embeddings)
    seconds = time.process_time() - start_time
    topics, _ = model.transform(dataset.test_texts, test_embeddings)
    row = {"label_count": len(set(model.topics_) - {-1}), "seconds": seconds}
    row |= score_partition(dataset.test_labels, topics)
    if -1 in topics:
        topics = model.reduce_outliers(
            dataset.test_texts, topics, strategy="embeddings", embeddings=test_embeddings
        )
    row["reassigned_nmi"] = score_partition(dataset.test_labels, topics)["nmi"]
    return {f"bertopic_{field}": value for field, value in row.items()}


def score_partition(gold: np.ndarray, predicted: Sequence[Any] | np.ndarray) -> Row:
    """Return the NMI as a percentage, and the harmonic purity: each gold label's best F1."""
    counts = contingency_matrix(gold, predicted)
    f1s = 2 * counts / (counts.sum(axis=0) + counts.sum(axis=1, keepdims=True))
    return {
        "nmi": 100 * normalized_mutual_info_score(gold, predicted),
        "harmonic_purity": np.average(f1s.max(axis=1), weights=counts.sum(axis=1)),
    }


def measure_proposals(dataset: Dataset, options: argparse.Namespace) -> Row:
    """Count the proposals with some labels withheld, and with none withheld.

    A proposal is correct if the most frequent gold label of its typical texts was withheld.
    """
    gold = {record.text: record.label for record in dataset.corpus}
    withheld_labels = set(dataset.labels[1::_WITHHELD_LABEL_INTERVAL])
    reduced = replace(dataset, labels=[n for n in dataset.labels if n not in withheld_labels])

    def list_proposed_labels(task: Dataset) -> list[str]:
        result = discover_label_clusters(
            task.corpus_texts,
            labels=task.labels,
            lang=task.language,
            encoder=options.encoder,
            seed=options.seed,
        )
        return [
            Counter(gold[text] for text in cluster.typical_texts).most_common(1)[0][0]
            for cluster in result.clusters
        ]

    proposed_labels = list_proposed_labels(reduced)
    return {
        "withheld_count": len(withheld_labels),
        "recovered_count": len(withheld_labels.intersection(proposed_labels)),
        "proposal_count": len(proposed_labels),
        "correct_proposal_count": sum(label in withheld_labels for label in proposed_labels),
        "complete_set_proposal_count": len(list_proposed_labels(dataset)),
    }
