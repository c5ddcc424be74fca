"""Measure multi-label tasks, taxonomies and metadata, with the metrics of `weak evaluate`."""

import argparse
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from spacy_weak.evaluation.metrics import Metrics

from ..common.datasets import Dataset, Record
from ..common.options import create_list_parser
from ..common.results import Row
from ..common.runner import COMPONENT_NAME, create_pipeline

_RANDOM_VALUE_COUNT = 20
_MICOL = {"@misc": "spacy-weak.Micol.v1"}
_TAXOCLASS = {"@misc": "spacy-weak.TaxoClass.v1"}


@dataclass(frozen=True)
class Variant:
    """One way to fit and predict.

    method (str | dict | None): The component's `method` setting, or None for no fit.
    flat (bool): Whether to ignore the taxonomy.
    metadata (str | None): "real", "random", or "fit-only" for real metadata only in the fit.
    """

    method: str | dict | None = "auto"
    flat: bool = False
    metadata: str | None = None


VARIANTS = {
    "names": Variant(None),
    "auto": Variant(),
    "flat": Variant(flat=True),
    "meta": Variant(metadata="real"),
    "meta-missing": Variant(metadata="fit-only"),
    "meta-random": Variant(metadata="random"),
    "xclass": Variant("xclass"),
    "xclass-flat": Variant("xclass", flat=True),
    "taxoclass": Variant("taxoclass"),
    "taxoclass-no-self-training": Variant(_TAXOCLASS | {"rounds": 0}),
    "micol": Variant("micol", metadata="fit-only"),
    "micol-untrained": Variant(_MICOL | {"triples": 0}, metadata="fit-only"),
    "micol-cross": Variant(_MICOL | {"cross_encoder": True}, metadata="fit-only"),
    "micol-cross-untrained": Variant(
        _MICOL | {"cross_encoder": True, "triples": 0}, metadata="fit-only"
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--variants", type=create_list_parser(VARIANTS), default=["auto"], help=", ".join(VARIANTS)
    )
    parser.add_argument("--model", default="Cascade", help="architecture, such as WordPieces")
    parser.add_argument("--root", help="keep only the labels and records below this label")
    parser.add_argument("--corpus-size", type=int, help="fit on this many leading texts")
    parser.add_argument("--test-size", type=int, help="score on this many leading texts")


def run_benchmark(options: argparse.Namespace) -> Iterator[Row]:
    for set_name in options.sets or ("reuters", "amazon531"):
        dataset = Dataset.read(options.data_directory / set_name)
        if options.root:
            dataset = select_subtree(dataset, options.root)
        dataset = dataset.truncate(options.corpus_size, options.test_size)
        for name in options.variants:
            yield {"name": f"{set_name}/{name}"} | measure_variant(dataset, VARIANTS[name], options)


def select_subtree(dataset: Dataset, root: str) -> Dataset:
    """Keep the labels below `root`, and the records that have `root` as a label."""
    names = {root}
    while children := {n for n, above in dataset.parents.items() if names & set(above)} - names:
        names |= children
    names.remove(root)
    parents = {name: sorted(names & set(dataset.parents[name])) for name in sorted(names)}
    corpus, test = (
        [replace(r, labels=sorted(names & set(r.labels))) for r in records if root in r.labels]
        for records in (dataset.corpus, dataset.test)
    )
    return replace(dataset, labels=sorted(names), parents=parents, corpus=corpus, test=test)


def get_metadata(records: list[Record], source: str | None, seed: int) -> list | None:
    if source == "random":
        rng = random.Random(seed)
        return [{"noise": rng.randrange(_RANDOM_VALUE_COUNT)} for _ in records]
    return [record.meta for record in records] if source else None


def measure_variant(dataset: Dataset, variant: Variant, options: argparse.Namespace) -> Row:
    if variant.flat:
        dataset = replace(dataset, parents={})
    nlp = create_pipeline(dataset, options.encoder, options.model, method=variant.method or "auto")
    textcat, start_time = nlp.get_pipe(COMPONENT_NAME), time.process_time()
    if variant.method:
        meta = get_metadata(dataset.corpus, variant.metadata, options.seed)
        textcat.fit(dataset.corpus_texts, meta=meta, seed=options.seed)
    nlp("Building the network is not part of the prediction time.")
    fit_seconds, start_time = time.process_time() - start_time, time.process_time()

    docs = list(map(nlp.make_doc, dataset.test_texts))
    if variant.metadata in ("real", "random"):
        meta = get_metadata(dataset.test, variant.metadata, options.seed + 1)
        for doc, fields in zip(docs, meta, strict=True):
            doc.user_data["meta"] = fields
    cats = [doc.cats for doc in nlp.pipe(docs)]
    speed = len(docs) / (time.process_time() - start_time)
    metrics = Metrics.from_scores(
        textcat.label_set, [record.labels for record in dataset.test], cats
    )
    scores = {
        "accuracy": metrics.accuracy,
        "micro_f1": metrics.micro_f1,
        "macro_f1": metrics.macro_f1,
        "example_f1": metrics.example_f1,
        "precision_at_1": metrics.precision_at.get("1"),
        "ndcg_at_3": metrics.ndcg_at.get("3"),
    }
    row = {key: 100 * score for key, score in scores.items() if score is not None}
    return row | {"fit_cpu_seconds": fit_seconds, "texts_per_cpu_second": speed}
