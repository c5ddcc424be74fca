"""The `weak teach` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code, parse_config_overrides
from typer import Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Code,
    Device,
    Encoding,
    Format,
    Labels,
    Lang,
    MultiLabel,
    NoClean,
    Other,
    OutputDirectory,
    Overwrite,
    Sheet,
    TextColumn,
    TextFile,
    build_component_settings,
)


def teach(
    context: typer.Context,
    corpus: TextFile,
    output: OutputDirectory,
    labels: Labels = None,
    label_count: Annotated[
        int | None,
        Option(help="The number of labels to discover without --labels. Default: from the texts."),
    ] = None,
    answers: Annotated[
        Path | None,
        Option(help="The CSV, TSV or JSONL file for your answers. Default: OUTPUT-answers.csv."),
    ] = None,
    overwrite: Overwrite = False,
    port: Annotated[
        int, Option(help="The port to listen on, at 127.0.0.1 only. 0 selects a free port.")
    ] = 0,
    no_browser: Annotated[
        bool, Option("--no-browser", help="Print the page's URL without opening a browser.")
    ] = False,
    config: Annotated[
        str, Option(help="A built-in config's name or a config file, as for `train`.")
    ] = "default",
    lang: Lang = None,
    multi_label: MultiLabel = False,
    other: Other = None,
    no_clean: NoClean = False,
    text_column: TextColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    seed: Annotated[int, Option(help="The random seed for selecting texts and for the fits.")] = 0,
    device: Device = None,
    code: Code = None,
) -> None:
    """Fit a classifier, then label texts on a local web page while it retrains on them.

    Without --labels, the page starts with labels that are discovered in the texts.
    """
    from ..annotation.annotation_job import AnnotationJob
    from ..io.readers import InputOptions
    from ..pipeline.builder import PipelineBuilder

    import_code(code)
    with handle_cli_errors():
        overrides = parse_config_overrides(context.args)
        settings = build_component_settings(other=other, multi_label=multi_label, no_clean=no_clean)
        builder = PipelineBuilder(config, overrides, labels, lang, settings, encoding or None)
        source = InputOptions(
            corpus, text_column or None, sheet, file_format, encoding=encoding or None
        )
        job = AnnotationJob(
            builder=builder,
            corpus=source,
            output_directory=output,
            answers_path=answers,
            input_paths=[corpus, config, code],
            seed=seed,
            device=device,
            overwrite=overwrite,
            label_count=label_count,
        )
        for line in job.run(port=port, open_browser=not no_browser):
            typer.echo(line)
