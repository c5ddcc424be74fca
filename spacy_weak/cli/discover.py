"""The `weak discover` command."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from .common.error_handling import handle_cli_errors
from .common.options import (
    Budget,
    Device,
    Encoding,
    Format,
    Lang,
    LlmUrl,
    Sheet,
    TextColumn,
    TextFile,
)

if TYPE_CHECKING:
    from ..discovery.label_cluster import DiscoveryResult

_SHOWN_TEXT_COUNT = 3
_MAX_SHOWN_TEXT_BYTES = 160


def discover(
    corpus: TextFile,
    output: Annotated[Path, Argument(help="The .yml or .json labels file to write.")],
    label_count: Annotated[
        int | None, Option(help="The number of labels to propose. Default: estimated.")
    ] = None,
    labels: Annotated[
        str | None,
        Option(help="A labels file, or comma-separated names. Propose only what these miss."),
    ] = None,
    lang: Lang = None,
    llm: Annotated[
        str | None,
        Option(help="The model name of an LLM that names, merges and describes the clusters."),
    ] = None,
    llm_url: LlmUrl = None,
    budget: Budget = None,
    instructions: Annotated[
        str | None,
        Option(help='With --llm, the aspect to categorize by, such as "the kind of need".'),
    ] = None,
    text_column: TextColumn = None,
    sheet: Sheet = None,
    file_format: Format = None,
    encoding: Encoding = None,
    encoder: Annotated[
        str | None, Option(help="The sentence encoder's name or directory. Default: as in a fit.")
    ] = None,
    seed: Annotated[int, Option(help="The random seed.")] = 0,
    device: Device = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace OUTPUT if it already exists.")
    ] = False,
) -> None:
    """Propose labels for a corpus, and write them to a labels file.

    Each label gets a name, a description, keywords and its share of the texts. With --labels,
    the file has those labels first, and then the proposals.
    """
    from ..discovery.discover import discover_label_clusters
    from ..io.byte_source import is_standard_stream
    from ..io.label_files import check_labels_output, read_labels, write_labels
    from ..io.readers import InputOptions
    from ..oracles.config import build_oracle_options
    from ..pipeline.fit_data import FitData
    from ..report.next_steps import CORPUS_PLACEHOLDER, format_command

    with handle_cli_errors():
        check_labels_output(output, [corpus, labels], overwrite=overwrite)
        llm_options = build_oracle_options(
            {"llm": llm, "llm_url": llm_url, "budget": budget, "instructions": instructions}
        )
        entries = read_labels(labels, encoding or None) if labels else []
        options = InputOptions(
            corpus, text_column or None, sheet, file_format, encoding=encoding or None
        )
        result = discover_label_clusters(
            FitData(options).read_corpus().texts,
            label_count=label_count,
            labels=entries,
            llm=llm_options.get("oracle"),
            lang=lang,
            budget=llm_options.get("budget"),
            encoder=encoder,
            seed=seed,
            device=device,
        )
        write_labels(output, result.extend_labels(entries))
        for line in _iter_summary_lines(result, output):
            typer.echo(line)
        paths = [Path(CORPUS_PLACEHOLDER) if is_standard_stream(corpus) else corpus, Path("model")]
        train_options = {
            "--labels": output,
            "--text-column": text_column,
            "--sheet": sheet,
            "--format": file_format,
            "--encoding": encoding,
            "--lang": lang,
            "--components.weak_textcat.model.encoder": encoder,
        }
        typer.echo(f"  {format_command('train', paths, train_options)}")


def _iter_summary_lines(result: DiscoveryResult, output: Path) -> Iterator[str]:
    """Yield each label with its share, keywords and typical texts, and then what to do next."""
    from ..utils.formatting import escape_control_characters, format_count, truncate_text

    for cluster in result.clusters:
        yield escape_control_characters(f"{cluster.name} ({cluster.share:.1%})")
        if cluster.keywords:
            yield escape_control_characters(f"  Keywords: {', '.join(cluster.keywords)}")
        for text in cluster.typical_texts[:_SHOWN_TEXT_COUNT]:
            yield f"  - {truncate_text(text, _MAX_SHOWN_TEXT_BYTES)}"
        yield ""
    if round(result.non_answer_share, 3):
        yield f'Ignored {result.non_answer_share:.1%} of the texts as non-answers, such as "n/a".'
    if result.is_complete:
        summary = format_count(len(result.to_records()), "label")
    else:
        summary = f"your labels and {format_count(len(result.clusters), 'new label')}"
    yield escape_control_characters(f"Wrote {summary} to {output}. Check the names, then run:")
