"""The `weak train` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code, parse_config_overrides
from typer import Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    AllowEmpty,
    Budget,
    Code,
    Device,
    Encoding,
    Format,
    Instructions,
    LabelColumn,
    Labels,
    Lang,
    Llm,
    LlmUrl,
    MetaColumn,
    MultiLabel,
    NoClean,
    Other,
    OutputDirectory,
    Overwrite,
    PairColumn,
    Sheet,
    TextColumn,
    TextFile,
    build_component_settings,
    build_llm_settings,
    get_default_config_name,
)


def train(
    context: typer.Context,
    corpus: TextFile,
    output: OutputDirectory,
    labels: Labels = None,
    earlier_model: Annotated[
        str | None,
        Option(
            "--from",
            help="A saved pipeline to start from. The fit keeps what it has learned, and its "
            "labels, settings and columns are the defaults.",
        ),
    ] = None,
    config: Annotated[
        str | None,
        Option(
            help="A built-in config (default, fast, accurate, pairs, xclass or promptclass) or a "
            "config file."
        ),
    ] = None,
    method: Annotated[
        str | None,
        Option(
            help="The pseudo-labelling method: auto, another built-in method such as xclass, or "
            "the name of a registered function."
        ),
    ] = None,
    lang: Lang = None,
    multi_label: MultiLabel = False,
    other: Other = None,
    no_clean: NoClean = False,
    spans_key: Annotated[
        str | None,
        Option(help="Classify sentences, and store them in doc.spans under this key."),
    ] = None,
    examples: Annotated[
        list[Path] | None,
        Option(help="A completed review sheet or another file of labelled texts. Can be repeated."),
    ] = None,
    allow_empty: AllowEmpty = False,
    overwrite: Overwrite = False,
    llm: Llm = None,
    llm_url: LlmUrl = None,
    budget: Budget = None,
    instructions: Instructions = None,
    llm_answers: Annotated[
        Path | None, Option(help="Write the LLM's answers to this review sheet, for correction.")
    ] = None,
    report: Annotated[
        Path | None, Option(help="The path of the HTML report. Default: OUTPUT-report.html.")
    ] = None,
    no_report: Annotated[bool, Option("--no-report", help="Do not write the HTML report.")] = False,
    pseudo_labels: Annotated[
        Path | None, Option(help="Write the pseudo-labelled texts to this table or .spacy file.")
    ] = None,
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    meta_column: MetaColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    label_column: LabelColumn = None,
    seed: Annotated[
        int | None, Option(help="The random seed. The same input and seed give the same model.")
    ] = None,
    device: Device = None,
    code: Code = None,
) -> None:
    """Fit a classifier on unlabelled texts, and save it as a pipeline.

    Any config setting can be overridden, for example with
    --components.weak_textcat.model.encoder NAME.
    """
    from ..io.readers import InputOptions
    from ..pipeline.builder import PipelineBuilder
    from ..pipeline.earlier_pipeline import EarlierPipeline
    from ..pipeline.fitting import train_pipeline
    from ..report.next_steps import get_sibling_path
    from ..report.output_paths import TrainingOutputPaths

    import_code(code)
    with handle_cli_errors():
        settings = build_component_settings(other=other, multi_label=multi_label, no_clean=no_clean)
        builder = PipelineBuilder(
            config_name=config or (None if earlier_model else get_default_config_name(pair_column)),
            overrides=parse_config_overrides(context.args),
            labels=labels,
            lang=lang,
            settings=settings | {"method": method, "spans_key": spans_key or None},
            encoding=encoding or None,
            allows_label_sets=True,
            earlier=EarlierPipeline(earlier_model, device) if earlier_model else None,
        )
        options = {
            "examples": examples or None,
            "text_column": text_column or None,
            "pair_column": pair_column or None,
            "meta_column": meta_column or None,
            "encoding": encoding or None,
            "seed": seed,
            "device": device,
        } | build_llm_settings(llm=llm, llm_url=llm_url, budget=budget, instructions=instructions)
        report_path = None if no_report else report or get_sibling_path(output, "report.html")
        for line in train_pipeline(
            builder,
            InputOptions(corpus, sheet=sheet, file_format=file_format),
            output,
            options=options,
            report_paths=TrainingOutputPaths(report_path, pseudo_labels, llm_answers),
            input_paths=[corpus, *(examples or []), labels, config, code],
            label_column=label_column,
            allow_empty=allow_empty,
            overwrite=overwrite,
        ):
            typer.echo(line)
