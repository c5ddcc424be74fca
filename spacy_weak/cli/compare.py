"""The `weak compare` command."""

from pathlib import Path
from typing import Annotated

import typer
from spacy.cli._util import import_code, parse_config_overrides
from typer import Option

from .common.error_handling import handle_cli_errors
from .common.options import (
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
    MultiLabel,
    NoClean,
    Other,
    PairColumn,
    Sheet,
    TextColumn,
    TextFile,
    build_component_settings,
    build_llm_settings,
    get_default_config_name,
)


def compare(
    context: typer.Context,
    corpus: TextFile,
    methods: Annotated[
        str,
        Option(help="Comma-separated methods. `names` is the zero-shot baseline, with no fit."),
    ] = "names,auto",
    labels: Labels = None,
    test: Annotated[
        Path | None, Option(help="A file of labelled texts to score each method on.")
    ] = None,
    examples: Annotated[
        list[Path] | None, Option(help="A file of labelled texts to learn from. Can be repeated.")
    ] = None,
    config: Annotated[
        str | None, Option(help="A built-in config's name or a config file, as for `train`.")
    ] = None,
    lang: Lang = None,
    multi_label: MultiLabel = False,
    other: Other = None,
    no_clean: NoClean = False,
    llm: Llm = None,
    llm_url: LlmUrl = None,
    budget: Budget = None,
    instructions: Instructions = None,
    text_column: TextColumn = None,
    pair_column: PairColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    label_column: LabelColumn = None,
    seed: Annotated[
        int, Option(help="The random seed. The same input and seed give the same models.")
    ] = 0,
    device: Device = None,
    code: Code = None,
) -> None:
    """Fit several methods on one corpus, and compare the results.

    The table shows each method's fit time, label distribution and test scores, and the agreement
    between the methods.
    """
    from ..evaluation.comparison_runner import compare_methods
    from ..io.readers import InputOptions, combine_text_columns
    from ..pipeline.builder import PipelineBuilder

    import_code(code)
    with handle_cli_errors():
        settings = build_component_settings(other=other, multi_label=multi_label, no_clean=no_clean)
        builder = PipelineBuilder(
            config_name=config or get_default_config_name(pair_column),
            overrides=parse_config_overrides(context.args),
            labels=labels,
            lang=lang,
            settings=settings,
            encoding=encoding or None,
        )
        corpus_options = InputOptions(
            corpus,
            text_column=combine_text_columns(text_column or None, pair_column),
            sheet=sheet,
            file_format=file_format,
            encoding=encoding or None,
        )
        llm_settings = build_llm_settings(
            llm=llm, llm_url=llm_url, budget=budget, instructions=instructions
        )
        for line in compare_methods(
            builder,
            methods,
            corpus_options,
            example_paths=examples or None,
            test_path=test,
            label_column=label_column,
            seed=seed,
            device=device,
            llm_settings=llm_settings,
        ):
            typer.echo(line)
