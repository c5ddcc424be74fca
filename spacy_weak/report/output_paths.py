"""The files that a fit writes outside its pipeline: report, pseudo-labels and LLM answers."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from ..io.byte_source import is_standard_stream
from ..io.output_validation import InputPaths, check_outside_pipelines
from ..utils.formatting import escape_control_characters, format_count
from .answer_export import check_answers_path
from .fit_report import FitReport
from .html import check_page_path
from .pseudo_label_export import check_export

MAX_GROUPS_SHOWN = 2
MAX_GROUP_WORDS = 5
MAX_WORD_CHARACTERS = 40


@dataclass(frozen=True)
class TrainingOutputPaths:
    """The paths of the outputs that contain corpus text, and so must not be in the pipeline.

    page (Path | None): The HTML report. Here and below, None disables the output.
    pseudo_labels (Path | None): The pseudo-labelled texts.
    answers (Path | None): The review sheet of the LLM's answers.
    """

    page: Path | None
    pseudo_labels: Path | None
    answers: Path | None

    def check(self, output: Path, inputs: InputPaths) -> None:
        """Raise `InputError` if a path is duplicated, inside `output` or unsafe to replace."""
        paths = list(filter(None, (self.page, self.pseudo_labels, self.answers)))
        if len(set(map(Path.resolve, paths))) < len(paths):
            raise InputError(
                "Expected a different path for each output, but two have one name. Change one."
            )
        for path in paths:
            if is_standard_stream(path):
                raise InputError("Expected a file's name to write to, but got '-'. Name a file.")
            check_outside_pipelines(path, output)
        if self.page:
            check_page_path(self.page, inputs)
        if self.pseudo_labels:
            check_export(self.pseudo_labels, inputs)
        if self.answers:
            check_answers_path(self.answers, inputs)

    def write(self, report: FitReport) -> Iterator[str]:
        """Write the files, yielding the messages for the user."""
        if self.answers:
            count = report.export_answers(self.answers)
            yield f"Wrote {format_count(count, 'model-labelled text')} to {self.answers}"
        if self.pseudo_labels:
            count = report.export_pseudo_labels(self.pseudo_labels)
            yield f"Wrote {format_count(count, 'pseudo-labelled text')} to {self.pseudo_labels}"
        if self.page:
            report.to_html(self.page)
            yield from _describe_missing_labels(report)
            yield f"Wrote the report to {self.page}"


def _describe_missing_labels(report: FitReport) -> Iterator[str]:
    """Yield a line for each of the first groups of texts that may need a new label."""
    label_count = len(report.shares) if report.other is None else len(report.shares) - 1
    if label_count == 1:
        # With a single label, the `other` texts are expected to have mixed topics.
        return
    for group in report.groups[:MAX_GROUPS_SHOWN]:
        words = ", ".join(word[:MAX_WORD_CHARACTERS] for word in group.words[:MAX_GROUP_WORDS])
        subject = f"{group.share:.0%} of the texts"
        if group.given:
            subject += f", now mostly {escape_control_characters(group.given)!r},"
        suffix = f": {escape_control_characters(words)}" if words else "."
        yield f"{subject} may need a label of their own{suffix}"
