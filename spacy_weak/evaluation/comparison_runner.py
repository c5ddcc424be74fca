"""Fitting several methods on one corpus, for `weak compare`."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..io.readers import InputOptions
from ..io.table import Table
from ..oracles.config import build_oracle_options
from ..pipeline.builder import PipelineBuilder
from ..pipeline.fit_data import FitData
from ..pipeline.fitting import AssembledFit, assemble_fit
from ..pipeline.loading import find_textcat
from ..pipeline.method_registry import check_method
from ..training.datasets import fit_textcat
from ..utils.formatting import format_count
from .gold_sample import GoldSample, is_random_sheet
from .method_comparison import ZERO_SHOT_METHOD, MethodComparison, Trial

MAX_SAMPLE_TEXTS = 1000


def compare_methods(
    builder: PipelineBuilder,
    methods: str,
    corpus: InputOptions,
    *,
    example_paths: list[Path] | None,
    test_path: Path | None,
    label_column: str | None,
    seed: int,
    device: str | None,
    llm_settings: dict[str, Any],
) -> Iterator[str]:
    """Fit each method, then yield the comparison table and notes on inputs and failed methods.

    methods (str): Comma-separated method names.
    llm_settings (dict): If they name an LLM, a run of `auto` with that oracle is added.
    """
    runs = {name: (name, dict[str, Any]()) for name in _parse_method_names(methods)}
    if llm_options := build_oracle_options(llm_settings):
        # This run is first, so that a wrong URL is reported at once.
        runs = {"auto+llm": ("auto", llm_options)} | runs
    data = FitData(corpus)
    fit = assemble_fit(
        builder, data, examples=example_paths, label_column=label_column, requires_texts=True
    )
    sample_size = min(MAX_SAMPLE_TEXTS, len(fit.corpus.texts))
    comparison = MethodComparison(random.Random(seed).sample(fit.corpus.texts, sample_size))
    test_notes = []
    if test_path:
        gold = _build_gold_sample(data.read_table(test_path), fit, label_column)
        test_notes = _add_test_rows(comparison, gold, _get_example_texts(fit))
    notes = []
    for title, (method, oracle_options) in runs.items():
        nlp = fit.builder.replace_method(None if method == ZERO_SHOT_METHOD else method).build()
        textcat = find_textcat(nlp)
        if device is not None:
            textcat.use_device(device)
        try:
            report = None
            if method != ZERO_SHOT_METHOD:
                report = fit_textcat(
                    textcat, fit.corpus, fit.examples, seed=seed, device=device, **oracle_options
                )
            comparison.add(title, Trial(textcat, report))
            if report and report.oracle:
                notes += [str(report.oracle), *report.oracle.warnings]
        except InputError as error:
            if oracle_options:
                raise
            # A method that rejects the input must not discard the results of the others.
            notes.append(f"{method} could not run. {error}")
    if not comparison.predictions:
        raise InputError("\n".join(notes))
    yield str(comparison)
    yield from test_notes
    yield from notes
    yield data.describe_sources(builder.labels)


def _build_gold_sample(table: Table, fit: AssembledFit, label_column: str | None) -> GoldSample:
    """Return the labelled rows of `table`.

    If `table` is a random review sheet without row counts, each text's count is its frequency in
    the fit's corpus.
    """
    gold = GoldSample.from_table(table, find_textcat(fit.nlp).label_set, label_column)
    return gold.count_rows_in(fit.corpus.texts) if is_random_sheet(table) else gold


def _get_example_texts(fit: AssembledFit) -> set[str]:
    """Return the stripped texts of the examples, including those in the label definitions."""
    labels = find_textcat(fit.nlp).label_set.labels
    texts = [text for text, _ in fit.examples]
    texts += [text for label in labels for text in label.examples]
    return set(map(str.strip, texts))


def _add_test_rows(
    comparison: MethodComparison, gold: GoldSample, example_texts: set[str]
) -> list[str]:
    """Set the test data of `comparison` to `gold`, and return notes for the user.

    Rows that were training examples (`example_texts`) are excluded. If all were, no test data is
    set.
    """
    is_example = np.array([text.strip() in example_texts for text in gold.texts])
    keep_mask = ~is_example if is_example.all() else gold.find_held_out(is_example)
    notes = []
    if excluded_count := int((~keep_mask).sum()):
        notes.append(
            f"Left out {format_count(excluded_count, 'test row')} used as labelled examples."
        )
    if keep_mask.any():
        gold = gold.select(keep_mask)
        comparison.test = list(zip(gold.texts, gold.labels, strict=True))
        comparison.test_weights = gold.compute_weights()
        notes += gold.describe_weights()
    return notes


def _parse_method_names(methods: str) -> list[str]:
    """Split `methods` at commas, remove duplicates and validate each name."""
    names = list(dict.fromkeys(filter(None, map(str.strip, methods.split(",")))))
    for name in names or [methods]:
        if name != ZERO_SHOT_METHOD:
            check_method(name)
    return names
