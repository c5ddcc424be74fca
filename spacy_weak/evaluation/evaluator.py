"""The evaluation of a pipeline on a labelled file, for `weak evaluate`."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
from spacy.language import Language

from ..errors import InputError
from ..features.fingerprints import KEY_VARIABLE
from ..io import review_sheet
from ..io.readers import InputOptions
from ..io.table import Table
from ..io.writers import check_output_file
from ..labels import LabelSet
from ..pipeline.column_selection import read_table_for_pipeline, read_texts_for_model
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.loading import find_textcat, find_textcats, load_pipeline, select_label_set
from ..utils.arrays import Array
from ..utils.formatting import format_count
from .gold_sample import GoldSample, is_random_sheet
from .label_set_selection import match_old_label_set, select_gold_columns
from .metrics import Metrics, expand_label_paths, is_correct_prediction
from .model_comparison import ModelComparison, PredictionChange
from .predictions import PipelineInput, PredictionRecorder, predict_labels, read_metadata
from .prevalence import Prevalence
from .previous_model_inputs import read_old_input
from .sample_weights import SampleWeights
from .scores_file import check_scores_path, write_scores
from .selective_prediction import CoverageCurve, format_cut_offs


@dataclass(frozen=True, kw_only=True)
class EvaluationOptions:
    """The options of `weak evaluate`, under their command-line names."""

    output: Path | None = None
    label_column: str | None = None
    label_set: str | None = None
    allow_empty: bool = False
    target_accuracy: float | None = None
    against: str | None = None
    corpus: Path | None = None
    device: str | None = None
    code: Path | None = None


def evaluate_file(model: str, source: InputOptions, options: EvaluationOptions) -> str:
    """Score the pipeline `model` on `source`, write `options.output`, and return the summary."""
    _check_options(source, options)
    nlp = load_pipeline(model, options.device, label_set=options.label_set)
    old_nlp = load_pipeline(options.against, options.device) if options.against else None
    table = read_table_for_pipeline(nlp, source, streamed=False)
    if options.allow_empty and not table.row_count:
        if options.output:
            write_scores(options.output, {"texts": 0})
        return f"Nothing to score: {table.source.name} has no rows."

    gold_columns = select_gold_columns(nlp, table, options.label_column)
    summaries, set_scores = {}, {}
    for name, column in gold_columns.items():
        with ExitStack() as stack:
            stack.enter_context(select_label_set(nlp, name))
            if old_nlp:
                old_name = match_old_label_set(old_nlp, name, len(gold_columns))
                stack.enter_context(select_label_set(old_nlp, old_name))
            summaries[name], set_scores[name] = _evaluate_label_set(
                nlp, old_nlp, source, table, replace(options, label_column=column)
            )
    names = [textcat.name for textcat in find_textcats(nlp)]
    if len(names) == 1:
        summary, scores = summaries[names[0]], set_scores[names[0]]
    else:
        missing_note = f"Not scored: {table.source.name} has no column of this name."
        summary = "\n\n".join(
            f"Label set {name!r}\n{summaries.get(name, missing_note)}" for name in names
        )
        text_count = max(scores["texts"] for scores in set_scores.values())
        scores = {"texts": text_count, "label_sets": set_scores}
    if options.output:
        write_scores(options.output, scores)
    return summary


def _evaluate_label_set(
    nlp: Language,
    old_nlp: Language | None,
    source: InputOptions,
    table: Table,
    options: EvaluationOptions,
) -> tuple[str, dict[str, Any]]:
    """Return the summary and the JSON scores of the only enabled label set of `nlp`."""
    textcat = find_textcat(nlp)
    gold, notes = _read_gold_sample(textcat, source, table, options)
    inputs = [PipelineInput(nlp, gold.texts, read_metadata(textcat, source, table, gold.rows))]
    if old_nlp:
        old_input, column_notes = read_old_input(old_nlp, textcat, source, table, gold)
        inputs.append(old_input)
        notes += column_notes
    is_example = np.any([item.match_examples() for item in inputs], 0)
    keep_mask = is_example if is_example.all() else gold.find_held_out(is_example)
    gold = gold.select(keep_mask)
    inputs = [item.select(keep_mask) for item in inputs]
    overlap_count = textcat.get_fingerprints("corpus").estimate_overlap(gold.texts)
    notes += gold.describe_weights()
    notes += _describe_overlap(textcat, is_example, keep_mask, min(overlap_count, len(gold.texts)))

    recorder = PredictionRecorder(inputs[0])
    lines, scores = _score_predictions(textcat, gold, recorder, options.target_accuracy)
    scores |= {"used_as_examples": int(is_example.sum()), "in_corpus": overlap_count}
    if old_nlp:
        comparison = _compare_models(inputs[1], gold, textcat.label_set, recorder.predicted_labels)
        lines.append(str(comparison))
        scores["against"] = comparison.to_dict()
    return "\n".join([*lines, *notes]), scores


def _check_options(source: InputOptions, options: EvaluationOptions) -> None:
    """Raise `InputError` for an invalid --target-accuracy or an unusable --output path."""
    if options.target_accuracy is not None and not 0 < options.target_accuracy < 1:
        raise InputError(
            "Expected --target-accuracy to be above 0 and below 1, but got "
            f"{options.target_accuracy:g}. Write 95% as 0.95."
        )
    if options.output:
        check_output_file(
            options.output, [source.path, options.code, options.corpus], formats=[".json"]
        )
        check_scores_path(options.output)


def _read_gold_sample(
    textcat: WeakTextCategorizer, source: InputOptions, table: Table, options: EvaluationOptions
) -> tuple[GoldSample, list[str]]:
    """Return the labelled rows of `table`, and notes for the user on how they were selected.

    Each text's corpus frequency comes from a random sheet's `row_count` column, or else from the
    file `options.corpus`. Without either, it is unknown. Raise `InputError` if that file is read
    and has none of the texts.
    """
    gold = GoldSample.from_table(table, textcat.label_set, options.label_column)
    notes = _describe_row_selection(table, gold.answer_count)
    if options.corpus and gold.row_counts is None:
        corpus = InputOptions(options.corpus, source.text_column, encoding=source.encoding)
        gold = gold.count_rows_in(read_texts_for_model(textcat, corpus))
        if gold.row_counts is None:
            raise InputError(
                f"Expected --corpus to contain the texts of {table.source.name}, but "
                f"'{options.corpus}' has none of them. Pass the file that they were drawn from."
            )
    elif gold.row_counts is None and is_random_sheet(table):
        notes.append(
            f"This sheet has no {review_sheet.ROW_COUNT_COLUMN} column, so a repeated text "
            "counts once. If the corpus repeats texts, pass it with --corpus."
        )
    return gold, notes


def _score_predictions(
    textcat: WeakTextCategorizer,
    gold: GoldSample,
    recorder: PredictionRecorder,
    target_accuracy: float | None,
) -> tuple[list[str], dict[str, Any]]:
    """Run the pipeline through `recorder`, and return the lines to print and the JSON scores."""
    labels, weights = textcat.label_set, gold.compute_weights()
    metrics = Metrics.from_scores(labels, gold.labels, recorder.iter_cats(), weights)
    pairs = zip(gold.labels, recorder.predicted_labels, strict=True)
    is_correct = np.array([is_correct_prediction(labels, *pair) for pair in pairs])
    curve = CoverageCurve(np.array(recorder.confidences), is_correct, weights)
    cut_offs = curve.list_cut_offs()
    prevalence = _estimate_prevalence(textcat, gold.labels, recorder.predicted_labels, weights)
    lines = [str(metrics), str(prevalence), format_cut_offs(cut_offs)]
    scores = metrics.to_dict() | {
        "coverage": [cut_off.to_dict() for cut_off in cut_offs],
        "shares": prevalence.to_dict(),
    }
    if gold.skipped_row_counts:
        estimate = gold.estimate_accuracy(is_correct)
        lines.insert(0, f"{estimate}\nThe scores below are for the answered texts only.")
        scores["accuracy_range"] = estimate.to_dict()
    if textcat.min_score and (cut_off := curve.apply_min_score(textcat.min_score)):
        lines.append(
            f"The pipeline's min_score of {textcat.min_score:g} keeps {cut_off.coverage:.1%} of "
            f"the texts, of which {cut_off.accuracy:.1%} are right. The other figures are for all "
            "texts."
        )
    if target_accuracy:
        result = curve.search_cut_off(target_accuracy)
        lines.append(str(result))
        scores["target"] = result.to_dict()
    return lines, scores


def _compare_models(
    old_input: PipelineInput, gold: GoldSample, labels: LabelSet, new_labels: list[list[str]]
) -> ModelComparison:
    """Run the old pipeline, and compare its predictions with the new pipeline's `new_labels`.

    Rows with no text for the old pipeline are excluded, unless that applies to every row.
    """
    rows = zip(gold.texts, gold.labels, predict_labels(old_input), new_labels, strict=True)
    has_text = np.array(list(map(bool, old_input.texts)))
    keep_mask = has_text if has_text.any() else ~has_text
    changes = [PredictionChange.from_predictions(labels, *row) for row in compress(rows, keep_mask)]
    return ModelComparison.from_changes(changes, gold.select(keep_mask).compute_weights())


def _estimate_prevalence(
    textcat: WeakTextCategorizer,
    gold: list[list[str]],
    predicted: list[list[str]],
    weights: SampleWeights,
) -> Prevalence:
    """Estimate each label's share of the corpus from each text's gold and predicted names."""
    labels = textcat.label_set
    columns = {name: column for column, name in enumerate(labels.names)}
    gold_mask, predicted_mask = np.zeros((2, len(gold), len(columns)), bool)
    for index, pair in enumerate(zip(gold, predicted, strict=True)):
        gold_names, predicted_names = expand_label_paths(labels, *pair)
        gold_mask[index, [columns[name] for name in gold_names]] = True
        predicted_mask[index, [columns[name] for name in predicted_names]] = True
    corpus_shares = metadata.shares if (metadata := textcat.fit_metadata) else {}
    # If a gold label is an internal node, the leaves' shares sum to less than 1.
    is_leaf = labels.taxonomy.is_leaf
    is_partition = labels.exclusive and gold_mask[:, is_leaf].any(axis=1).all()
    partition_mask = is_leaf if is_partition else None
    return Prevalence.estimate(
        labels.names, gold_mask, predicted_mask, corpus_shares, partition_mask, weights=weights
    )


def _describe_row_selection(table: Table, answer_count: int) -> list[str]:
    """Return notes on the rows of `table` that are not scored, or are not a random sample.

    answer_count (int): The number of rows with a gold label that were read for scoring.
    """
    if table.has_both_purposes:
        answers = format_count(answer_count, "answer")
        return [f"Scored only the sheet's {answers} in the random sample."]
    notes = []
    if unlabelled_count := table.row_count - answer_count:
        notes.append(f"Left out {format_count(unlabelled_count, 'row')} with no text or label.")
        if table.is_sheet:
            notes.append("If you filled in only the wrong rows, mark the right ones too.")
    biased_purposes = {review_sheet.TEACH, review_sheet.SEARCH, review_sheet.MODEL_LABELLED}
    if table.is_sheet and biased_purposes & table.get_distinct_values(review_sheet.PURPOSE_COLUMN):
        notes.append(
            "Rows selected for training are not a random sample, so these scores do not describe "
            "the corpus. Draw one with `review --purpose measure`."
        )
    return notes


def _describe_overlap(
    textcat: WeakTextCategorizer, is_example: Array, keep_mask: Array, overlap_count: int
) -> list[str]:
    """Return notes on the test rows that were in the fit, as examples or as unlabelled texts.

    is_example (Array): Shape (texts,). True for each test text that was a training example.
    keep_mask (Array): Shape (texts,). True for each test text that is scored.
    overlap_count (int): The estimated number of scored texts in the fit's corpus.
    """
    if is_example.all():
        return [
            "Every row was used in the fit as a labelled example, so these scores are too high. "
            "Draw new rows with `review --purpose measure`."
        ]
    notes = []
    if excluded_count := int((~keep_mask).sum()):
        notes.append(
            f"Left out {format_count(excluded_count, 'row')} used in the fit as labelled examples."
        )
    if (is_example & keep_mask).any():
        notes.append("Some examples are repeated texts. Their other rows are scored.")
    if overlap_count:
        notes.append(
            f"About {overlap_count:,} of these texts were used in the fit, without their labels. "
            "That is a fair test of how it labels that corpus."
        )
    metadata = textcat.fit_metadata
    if metadata and metadata.fingerprints is None:
        notes.append(
            "This pipeline keeps no record of its texts, so these rows may have been used in "
            "the fit. Train it again to find out."
        )
    elif (
        metadata
        and metadata.example_count
        and textcat.get_fingerprints("examples").has_key_mismatch
    ):
        notes.append(
            "This pipeline was trained with another user's key, so rows that were labelled "
            "examples in the fit could not be left out, and may make these scores too high. "
            f"Score it where it was trained, or set {KEY_VARIABLE} to the key used there."
        )
    return notes
