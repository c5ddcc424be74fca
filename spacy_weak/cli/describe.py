"""The `weak describe` command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..errors import InputError
from .common.error_handling import handle_cli_errors
from .common.options import Encoding, Instructions, LlmUrl


def describe(
    labels: Annotated[str, Argument(help="A labels file, or comma-separated category names.")],
    output: Annotated[Path | None, Argument(help="The .yml or .json labels file to write.")] = None,
    llm: Annotated[
        str | None, Option(help="The model name of the LLM that writes the descriptions.")
    ] = None,
    llm_url: LlmUrl = None,
    print_prompt: Annotated[
        bool,
        Option(
            "--print-prompt", help="Print a prompt for a chat assistant, instead of using --llm."
        ),
    ] = False,
    reply: Annotated[
        Path | None,
        Option(help="A file with the chat assistant's reply, to merge into the labels."),
    ] = None,
    about: Annotated[
        str, Option(help='What the texts are, in one line, such as "tweets to airlines".')
    ] = "",
    lang: Annotated[
        str | None,
        Option(help="The language code of the texts. Default: the language of the labels."),
    ] = None,
    instructions: Instructions = None,
    encoding: Encoding = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace OUTPUT if it already exists.")
    ] = False,
) -> None:
    """Add a model-written description and prototypes to each label.

    Prototypes are invented texts that are typical of a label. No corpus text is sent, and the
    existing fields of the labels are kept.
    """
    from ..io.byte_source import ByteSource
    from ..io.label_files import check_labels_output, read_labels, write_labels
    from ..io.text_decoding import read_text
    from ..oracles.description_prompt import DescriptionPrompt
    from ..oracles.descriptions import build_chat_prompt, describe_labels, merge_chat_reply
    from ..oracles.llm import LLM
    from ..utils.formatting import format_count
    from ..utils.limits import MAX_LABEL_CHARACTERS

    with handle_cli_errors():
        _check_mode(output, has_llm=bool(llm or llm_url), print_prompt=print_prompt, reply=reply)
        entries = read_labels(labels, encoding or None)
        if output is None:
            prompt = DescriptionPrompt(about=about, lang=lang, instructions=instructions or "")
            typer.echo(build_chat_prompt(entries, prompt))
            typer.echo(f"\n{_format_reply_advice(entries)}", err=True)
            return
        check_labels_output(output, [labels, reply], overwrite=overwrite)
        if reply:
            text = read_text(ByteSource(reply, encoding or None), MAX_LABEL_CHARACTERS)
            records = merge_chat_reply(entries, text)
        else:
            model = LLM(llm or "", llm_url or "", instructions=instructions or "")
            records = describe_labels(entries, model, about=about, lang=lang)
        write_labels(output, records)
        typer.echo(
            f"Wrote {format_count(len(records), 'label')} to {output}. The added descriptions and "
            "prototypes are model-written, so read them before you pass the file to --labels."
        )


def _check_mode(
    output: Path | None, *, has_llm: bool, print_prompt: bool, reply: Path | None
) -> None:
    """Raise `InputError` unless exactly one of --llm, --print-prompt and --reply is set.

    `output` must be None with --print-prompt, and is required otherwise.
    """
    modes = {"--llm": has_llm, "--print-prompt": print_prompt, "--reply": reply}
    selected_options = [option for option, value in modes.items() if value]
    if len(selected_options) != 1:
        raise InputError(
            "Expected one of --llm, --print-prompt and --reply, but got "
            f"{' and '.join(selected_options) or 'none'}. Pass --llm MODEL --llm-url URL for an "
            "LLM server, or --print-prompt for a chat assistant."
        )
    if print_prompt and output is not None:
        raise InputError(
            f"Expected no OUTPUT with --print-prompt, but got '{output}'. Remove it, and save the "
            "assistant's reply to a file."
        )
    if not print_prompt and output is None:
        raise InputError("Expected an OUTPUT file, but got none. Add a path such as described.yml.")


def _format_reply_advice(entries: list[object]) -> str:
    """Return instructions for using the printed prompt and the chat assistant's reply."""
    advice = "Paste the prompt into a chat assistant, and save its reply as reply.txt. "
    if any(
        isinstance(entry, dict) and (entry.get("examples") or entry.get("patterns"))
        for entry in entries
    ):
        return (
            f"{advice}The prompt omits your examples and patterns. To keep them, run "
            "`spacy weak describe LABELS described.yml --reply reply.txt`."
        )
    return f"{advice}Then train with --labels reply.txt."
