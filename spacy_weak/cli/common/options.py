"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

TextFile = Annotated[
    Path,
    Argument(
        help="A CSV, TSV, XLSX, Parquet, JSONL, JSON or .spacy file, a .txt file with one text "
        "per line, a directory of text files, or - for standard input."
    ),
]
Pipeline = Annotated[str, Argument(help="A pipeline's directory or installed package name.")]
OutputDirectory = Annotated[Path, Argument(help="The directory to save the pipeline to.")]

TextColumn = Annotated[
    list[str] | None,
    Option(help="The column that contains the text. Repeat the option to join several columns."),
]
PairColumn = Annotated[
    str | None,
    Option(help="The column of the second text, for entailment or paraphrase classification."),
]
MetaColumn = Annotated[
    list[str] | None,
    Option(help="A metadata column, such as authors, IDs or links. Can be repeated."),
]
LabelColumn = Annotated[str | None, Option(help="The column that contains the gold labels.")]
Sheet = Annotated[
    str | None,
    Option(help="The worksheet to read from a workbook, or the key of the records in a JSON file."),
]
Format = Annotated[
    str | None,
    Option("--format", help="The input format, such as csv. Default: from the file extension."),
]
Encoding = Annotated[
    str | None, Option(help="The encoding of the input files, such as cp1250. Default: UTF-8.")
]
AllowEmpty = Annotated[
    bool, Option("--allow-empty", help="Accept a file of labelled texts that has no rows.")
]

MinScore = Annotated[
    float | None,
    Option(help="Assign no label to a text that scores below this. Default: the pipeline's value."),
]
Device = Annotated[str | None, Option(help="The device to run on: cpu, cuda or mps.")]
Code = Annotated[
    Path | None, Option(help="A Python file to import first, to register custom functions.")
]

Labels = Annotated[str | None, Option(help="A labels file, or comma-separated category names.")]
MultiLabel = Annotated[bool, Option("--multi-label", help="Allow any number of labels per text.")]
Other = Annotated[
    str | None, Option(help="The name of an extra label for texts that match no category.")
]
Lang = Annotated[
    str | None, Option(help="The language code of the texts. Default: detected from the corpus.")
]
NoClean = Annotated[
    bool, Option("--no-clean", help="Keep markup, boilerplate and emoji in the texts.")
]
Overwrite = Annotated[
    bool,
    Option(
        "--overwrite",
        help="Replace an existing model even if it learned from examples or answers that this "
        "fit lacks.",
    ),
]

Llm = Annotated[
    str | None, Option(help="The model name of an LLM that labels a selection of the texts.")
]
LlmUrl = Annotated[
    str | None,
    Option(help="The URL of the LLM's OpenAI-compatible API, such as http://localhost:11434/v1."),
]
Budget = Annotated[
    int | None, Option(help="The maximum number of texts to send to the LLM. Default: 300.")
]
Instructions = Annotated[
    str | None, Option(help="Instructions to add to the LLM's prompt, besides the labels.")
]


def build_component_settings(
    *, other: str | None, multi_label: bool, no_clean: bool
) -> dict[str, object]:
    """Convert command-line options to component settings. None keeps the config's value."""
    return {
        "other": other,
        "exclusive": False if multi_label else None,
        "clean": False if no_clean else None,
    }


def build_llm_settings(
    *, llm: str | None, llm_url: str | None, budget: int | None, instructions: str | None
) -> dict[str, object]:
    """Convert the LLM options to [initialize] settings. An empty string means unset."""
    return {
        "llm": llm or None,
        "llm_url": llm_url or None,
        "instructions": instructions or None,
        "budget": budget,
    }


def get_default_config_name(pair_column: str | None) -> str:
    """Return "pairs" if `pair_column` is set, and otherwise "default"."""
    return "pairs" if pair_column else "default"
