"""The shell commands that follow a fit, with its real paths, for the user to paste."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..io.byte_source import is_standard_stream
from ..io.readers import ColumnSelection, InputOptions, PairColumns
from ..utils.formatting import escape_control_characters

# Each option's value by its name. A list repeats the option, and None or False omits it.
CommandOptions = Mapping[str, str | Path | Sequence[str] | bool | None]

CORPUS_PLACEHOLDER = "CORPUS"
_UNQUOTED_WINDOWS_ARGUMENT = re.compile(r"[\w.:/\\-]+")


@dataclass(frozen=True)
class NextStep:
    """A command, with a title and an explanation for a reader who is not a programmer.

    name (str): The subcommand, such as "review".
    """

    name: str
    title: str
    explanation: str
    command: str


@dataclass(frozen=True, kw_only=True)
class CommandContext:
    """The paths and options of a fit. The defaults are placeholders for a fit from Python.

    teach_options (CommandOptions): The options with which `weak teach` repeats the fit. Empty
        if it cannot.
    answers_path (Path | None): The answer sheet, if the fit is from `weak teach`.
    can_correct_counts (bool): Whether that sheet has enough random texts for `count --checked`.
    label_set (str | None): The name of the fit's label set, if the pipeline has several.
    """

    model_directory: Path = Path("model")
    corpus: InputOptions = field(default_factory=lambda: InputOptions(CORPUS_PLACEHOLDER))
    teach_options: CommandOptions = field(default_factory=lambda: {"--labels": "LABELS"})
    answers_path: Path | None = None
    can_correct_counts: bool = False
    label_set: str | None = None

    def list_steps(self, *, is_measured: bool) -> list[NextStep]:
        """Return the commands that measure, improve and apply the saved model.

        is_measured (bool): Whether `answers_path` has an answered text of the random sample.
        """
        sheet_path = self.answers_path if is_measured else None
        steps = []
        if not sheet_path:
            sheet_path = self._get_output_path("measure.xlsx")
            steps.append(self._build_review_step(sheet_path))
        steps.append(self._build_evaluate_step(sheet_path))
        # A warm start may have no option that names its labels, and `teach` would discover others.
        has_labels = self.answers_path or any(map(self.teach_options.get, ("--labels", "--config")))
        text_column = self.corpus.text_column
        if has_labels and not self.label_set and not isinstance(text_column, PairColumns):
            steps.append(self._build_teach_step(text_column))
        return [*steps, self._build_count_step(sheet_path), self._build_predict_step()]

    def _build_review_step(self, sheet_path: Path) -> NextStep:
        """Return the step that writes a random sample to `sheet_path`."""
        explanation = "Writes a spreadsheet. Open it, fill in its label column, and save it."
        command = self._format_corpus_command("review", [sheet_path], {"--purpose": "measure"})
        return NextStep("review", "Check 100 random texts", explanation, command)

    def _build_evaluate_step(self, sheet_path: Path) -> NextStep:
        """Return the step that scores the model on the answers in `sheet_path`."""
        explanation = "Prints how often each label is right, on the random texts that you labelled."
        paths = [self.model_directory, sheet_path]
        command = format_command("evaluate", paths, {"--label-set": self.label_set})
        return NextStep("evaluate", "Measure the accuracy", explanation, command)

    def _build_count_step(self, sheet_path: Path) -> NextStep:
        """Return the step that counts the labels, corrected by `sheet_path` if that suffices."""
        is_checked = self.can_correct_counts or sheet_path != self.answers_path
        explanation = (
            "Writes a page of charts, corrected with the random texts that you labelled."
            if is_checked
            else "Writes a page of charts. They are unchecked until you label more random texts."
        )
        explanation += " To split the counts, add --period month, or --by and a column's name."
        options = {
            "--checked": sheet_path if is_checked else None,
            "--output": self._get_output_path("counts.html"),
        }
        command = self._format_corpus_command("count", [], options)
        return NextStep("count", "Count the labels", explanation, command)

    def _build_predict_step(self) -> NextStep:
        """Return the step that labels every row of the corpus."""
        explanation = "Writes a copy of your file with each text's predicted label."
        paths = [self._get_output_path("predictions.csv")]
        command = self._format_corpus_command("predict", paths, {})
        return NextStep("predict", "Label every text", explanation, command)

    def _build_teach_step(self, text_column: ColumnSelection) -> NextStep:
        """Return the `teach` step. Its output replaces only a model that `weak teach` saved."""
        output_directory = self.model_directory
        explanation = "Opens the teaching page again, with your answers so far."
        if not self.answers_path:
            output_directory = get_sibling_path(output_directory, "taught")
            explanation = (
                "Opens a page on which you label texts. It saves a separate model that has "
                "learned from your answers."
            )
        options = {**self.teach_options, "--text-column": text_column, **self._read_options}
        command = format_command("teach", [self._corpus_path, output_directory], options)
        return NextStep("teach", "Improve the model", explanation, command)

    def _format_corpus_command(self, name: str, paths: list[Path], options: CommandOptions) -> str:
        """Return a command whose arguments are the model, the corpus and `paths`."""
        arguments = [self.model_directory, self._corpus_path, *paths]
        options = {**options, "--label-set": self.label_set, **self._read_options}
        return format_command(name, arguments, options)

    def _get_output_path(self, suffix: str) -> Path:
        """Return a path beside the model, whose name has the label set and ends with `suffix`."""
        prefix = f"{self.label_set}-" if self.label_set else ""
        return get_sibling_path(self.model_directory, prefix + suffix)

    @property
    def _corpus_path(self) -> Path:
        """The corpus's path, or a placeholder if it was read from standard input."""
        path = self.corpus.path
        return Path(CORPUS_PLACEHOLDER if is_standard_stream(path) else path)

    @property
    def has_corpus_path(self) -> bool:
        """Whether the commands name a real corpus file, and not a placeholder."""
        return self._corpus_path != Path(CORPUS_PLACEHOLDER)

    @property
    def _read_options(self) -> CommandOptions:
        """The options for reading the corpus file. A saved model records its own columns."""
        corpus = self.corpus
        return {
            "--sheet": corpus.sheet,
            "--format": corpus.file_format,
            "--encoding": corpus.encoding,
        }


def get_sibling_path(output: Path, suffix: str) -> Path:
    """Return the path next to the directory `output` that is named `<its name>-<suffix>`."""
    # Only "." and ".." need resolving to have a name.
    directory = output.resolve() if output.name in ("", "..") else output
    return directory.parent / f"{directory.name}-{suffix}"


def format_command(name: str, paths: list[Path], options: CommandOptions) -> str:
    """Return the command line of the subcommand `name`, quoted for this platform's shell."""
    # A path that starts with a hyphen would be parsed as an option.
    arguments = [f".{os.sep}{path}" if str(path).startswith("-") else str(path) for path in paths]
    words = ["python -m spacy weak", name, *map(quote_argument, arguments)]
    return " ".join([*words, format_options(options)]).rstrip()


def format_options(options: CommandOptions) -> str:
    """Return the options that are set, quoted for this platform's shell."""
    arguments = []
    for option, value in options.items():
        if value is True:
            arguments.append(option)
        elif value:
            for item in [value] if isinstance(value, str | Path) else value:
                arguments += [option, str(item)]
    return " ".join(map(quote_argument, arguments))


def quote_argument(argument: str) -> str:
    """Quote `argument` for a POSIX shell, or on Windows for the Command Prompt."""
    argument = escape_control_characters(argument)
    if os.name != "nt":
        return shlex.quote(argument)
    if _UNQUOTED_WINDOWS_ARGUMENT.fullmatch(argument):
        return argument
    # Backslashes are escapes only before a quote. A doubled quote does not end the quoted text.
    return '"{}"'.format(re.sub(r'(\\+)(?="|$)', r"\1\1", argument).replace('"', '""'))
