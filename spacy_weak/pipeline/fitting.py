"""Assembling a fit from a config and input files, running it and saving the pipeline."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.schemas import validate_init_settings
from thinc.api import registry

from ..capabilities import get_capabilities
from ..errors import InputError
from ..io.atomic_write import TargetChangedError, get_file_state, write_atomically
from ..io.byte_source import get_file_format, is_standard_stream
from ..io.output_validation import InputPaths
from ..io.readers import InputOptions, combine_text_columns
from ..oracles.config import build_oracle_options
from ..report.fit_report import FitReport
from ..report.next_steps import CommandContext
from ..report.output_paths import TrainingOutputPaths
from ..training.datasets import FitCorpus, fit_textcat
from .builder import (
    PipelineBuilder,
    drop_none_values,
    initialize_other_components,
    list_unsourced_textcats,
)
from .component import WeakTextCategorizer
from .fit_data import FitData, format_source
from .output_validation import check_output_directory, list_config_paths
from .overwrite_check import check_supervision_retained
from .readers import check_columns


@dataclass(frozen=True)
class AssembledFit:
    """An unfitted pipeline and the data to fit it on.

    builder (PipelineBuilder): Builds further pipelines in the corpus's language.
    examples_by_name (dict[str, list[tuple]]): Each component's (text, label) pairs.
    """

    builder: PipelineBuilder
    nlp: Language
    corpus: FitCorpus
    examples_by_name: dict[str, list[tuple[str, Any]]]

    @property
    def examples(self) -> list[tuple[str, Any]]:
        """The (text, label) pairs of a pipeline that has one label set."""
        (examples,) = self.examples_by_name.values()
        return examples

    def fit(self, name: str, **fit_options: Any) -> FitReport:
        """Fit the component `name`. `fit_options` are `oracle`, `budget`, `seed` and `device`."""
        textcats = list_unsourced_textcats(self.nlp)
        textcat = next(textcat for textcat in textcats if textcat.name == name)
        earlier = self.builder.earlier
        source = earlier and earlier.find_source(textcat)
        for other in [*textcats, *(earlier.textcats.values() if earlier else ())]:
            if other.lang == textcat.lang:
                textcat.model.adopt_encoders(other.model)
        examples = self.examples_by_name[name]
        return fit_textcat(textcat, self.corpus, examples, warm_start=source, **fit_options)


def assemble_fit(
    builder: PipelineBuilder,
    data: FitData,
    *,
    examples: Any = None,
    label_column: str | None = None,
    allow_empty: bool = False,
    requires_texts: bool = False,
) -> AssembledFit:
    """Read the corpus, detect its language, build the pipeline once and read the examples.

    examples (Any): A path, a list of paths or a registered reader.
    label_column (str | None): The column of those files that holds the labels.
    allow_empty (bool): Whether to skip a file of examples that has no rows.
    requires_texts (bool): Whether to reject an empty corpus even if the method needs no texts.
    """
    corpus = data.read_corpus(required=requires_texts)
    builder = builder.resolve_language(corpus.texts)
    nlp = builder.build()
    textcats = list_unsourced_textcats(nlp)
    textcat = textcats[0]
    check_columns(textcat.model, data.corpus.text_column)
    if not corpus.texts and get_capabilities(textcat.method).needs_corpus:
        raise InputError(
            f"Expected texts in {format_source(data.corpus.path)}, but it holds none. "
            "Check the file and its text column."
        )
    if len(textcats) == 1:
        pairs = {textcat.name: data.read_examples(examples, textcat, label_column, allow_empty)}
    elif label_column:
        raise InputError(
            f"Expected no --label-column with several label sets, but got {label_column!r}. "
            "Name each set's column after the set."
        )
    else:
        pairs = data.read_label_set_examples(examples, textcats, allow_empty)
    return AssembledFit(builder, nlp, corpus, pairs)


def train_pipeline(
    builder: PipelineBuilder,
    corpus: InputOptions,
    output_directory: Path,
    *,
    options: dict[str, Any],
    report_paths: TrainingOutputPaths,
    input_paths: InputPaths,
    label_column: str | None,
    allow_empty: bool,
    overwrite: bool,
) -> Iterator[str]:
    """Fit a pipeline and save it, yielding the messages for the user.

    options (dict): Settings of the component's [initialize] block. None keeps the config's value.
    report_paths (TrainingOutputPaths): The files to write outside `output_directory`.
    input_paths (InputPaths): The paths on the command line, which no output may replace.
    overwrite (bool): Whether to replace a model whose examples or answers this fit lacks.
    """
    settings = _resolve_initialize_settings(builder, options)
    oracle_options = build_oracle_options(settings)
    if report_paths.answers and not oracle_options:
        raise InputError("Expected an LLM for --llm-answers, but got none. Pass --llm.")
    corpus = _apply_input_settings(corpus, settings)
    data = FitData(corpus)
    if builder.earlier:
        data.set_default_columns(*builder.earlier.get_columns())
    fit = assemble_fit(
        builder,
        data,
        examples=settings.get("examples"),
        label_column=label_column,
        allow_empty=allow_empty,
    )
    initialize_other_components(fit.nlp)
    names = list(fit.examples_by_name)
    paths_by_name = {name: _add_name_to_paths(report_paths, name, names) for name in names}
    _check_output_paths(fit, output_directory, paths_by_name, input_paths)
    expected_state = get_file_state(output_directory)
    if not overwrite:
        _check_replaced_models(fit, output_directory, has_oracle=bool(oracle_options))

    fit_options = {
        "seed": settings.get("seed", 0),
        "device": settings.get("device"),
    } | oracle_options
    reports = {}
    for name in names:
        context = _build_command_context(fit, name, corpus, output_directory)
        reports[name] = replace(fit.fit(name, **fit_options), command_context=context)
        yield f"Label set {name!r}:\n{reports[name]}" if len(names) > 1 else str(reports[name])
    yield from _describe_sources(fit, data)
    report_lines = (line for name in names for line in paths_by_name[name].write(reports[name]))
    yield from _save_pipeline(fit.nlp, output_directory, expected_state, report_lines)


def _build_command_context(
    fit: AssembledFit, name: str, corpus: InputOptions, output_directory: Path
) -> CommandContext:
    """Return the paths and options for the commands in the report of the component `name`."""
    textcat: Any = fit.nlp.get_pipe(name)
    label_set = name if len(fit.examples_by_name) > 1 else None
    # `weak teach` has no options for these fits.
    can_teach = not (label_set or fit.builder.earlier or textcat.spans_key)
    return CommandContext(
        model_directory=output_directory,
        corpus=corpus,
        teach_options=fit.builder.to_options() if can_teach else {},
        label_set=label_set,
    )


def _save_pipeline(
    nlp: Language, directory: Path, expected_state: Any, report_lines: Iterator[str]
) -> Iterator[str]:
    """Save `nlp`, and yield the messages. Consuming `report_lines` writes the reports."""
    try:
        with write_atomically(directory, expected_state) as temporary_directory:
            nlp.to_disk(temporary_directory)
    except TargetChangedError:
        # The pipeline was saved under another name, so its report is still needed.
        yield from report_lines
        raise
    yield f"Saved the pipeline to {directory}"
    yield from report_lines


def _apply_input_settings(corpus: InputOptions, settings: dict[str, Any]) -> InputOptions:
    """Return `corpus` with the columns and the encoding of the [initialize] `settings`."""
    return replace(
        corpus,
        text_column=combine_text_columns(settings.get("text_column"), settings.get("pair_column")),
        meta_column=settings.get("meta_column"),
        encoding=settings.get("encoding"),
    )


def _add_name_to_paths(
    paths: TrainingOutputPaths, name: str, names: list[str]
) -> TrainingOutputPaths:
    """Insert `-<name>` before the extension of each path, if there are several `names`."""

    def add_name(path: Path | None) -> Path | None:
        """Return `path` with the name, unless it is None or a standard stream."""
        if path is None or len(names) == 1 or is_standard_stream(path):
            return path
        index = path.name.lower().rindex(get_file_format(path))
        return path.parent / f"{path.name[:index]}-{name}{path.name[index:]}"

    return TrainingOutputPaths(*map(add_name, (paths.page, paths.pseudo_labels, paths.answers)))


def _check_output_paths(
    fit: AssembledFit,
    output_directory: Path,
    paths_by_name: dict[str, TrainingOutputPaths],
    input_paths: InputPaths,
) -> None:
    """Raise `InputError` if an output would replace an input or another file of the user's."""
    earlier = fit.builder.earlier
    config_paths = list_config_paths(fit.nlp.config.interpolate())
    # The earlier pipeline is already loaded, so the output may replace it.
    input_paths = [*input_paths, *(p for p in config_paths if not earlier or p != earlier.source)]
    for paths in paths_by_name.values():
        paths.check(output_directory, input_paths)
    check_output_directory(output_directory, input_paths, fit.nlp, next(iter(paths_by_name)))


def _check_replaced_models(fit: AssembledFit, directory: Path, *, has_oracle: bool) -> None:
    """Raise `InputError` if a component in `directory` has supervision that `fit` would lose."""
    earlier = fit.builder.earlier
    if earlier and earlier.is_saved_at(directory):
        return
    for textcat in list_unsourced_textcats(fit.nlp):
        examples = fit.examples_by_name[textcat.name] + [
            (text, label.name) for label in textcat.label_set.labels for text in label.examples
        ]
        check_supervision_retained(directory / textcat.name, examples, has_oracle=has_oracle)


def _describe_sources(fit: AssembledFit, data: FitData) -> Iterator[str]:
    """Yield sentences that name the corpus, the source of the labels and any earlier models."""
    labels, earlier = fit.builder.labels, fit.builder.earlier
    if not earlier:
        yield data.describe_sources(labels)
        return
    yield data.describe_sources(labels, f"'{earlier.source}'")
    for textcat in list_unsourced_textcats(fit.nlp):
        if source := earlier.find_source(textcat):
            yield f"{textcat.name!r} started from {source.name!r} of '{earlier.source}'."
        else:
            yield f"{textcat.name!r} started from its labels alone: '{earlier.source}' lacks them."


def _resolve_initialize_settings(
    builder: PipelineBuilder, options: dict[str, Any]
) -> dict[str, Any]:
    """Merge `options` into the component's [initialize] block, then resolve and validate it.

    The block's `corpus` is dropped, because the command's argument replaces it.
    """
    name, block = builder.load_initialize_settings()
    block = {key: value for key, value in block.items() if key != "corpus"}
    settings = registry.resolve({"settings": block | drop_none_values(options)})["settings"]
    validate_init_settings(
        WeakTextCategorizer.initialize,
        settings,
        section="components",
        name=name,
        exclude=("self", "get_examples", "nlp"),
    )
    return settings
