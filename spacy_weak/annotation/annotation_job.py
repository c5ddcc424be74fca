"""One run of `weak teach`: validate the paths, fit, serve the annotation page, and save."""

import sys
import threading
import webbrowser
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from spacy.language import Language

from ..errors import InputError, check_range
from ..io.byte_source import is_standard_stream
from ..io.output_validation import InputPaths, check_output_path, check_outside_pipelines
from ..io.readers import InputOptions
from ..io.review_sheet import MEASURE, TEACH
from ..io.writers import check_output_file
from ..pipeline.builder import PipelineBuilder
from ..pipeline.fit_data import FitData
from ..pipeline.loading import find_textcat
from ..pipeline.output_validation import check_output_directory, list_config_paths
from ..pipeline.overwrite_check import check_supervision_retained
from ..report.next_steps import CommandContext, get_sibling_path
from ..report.output_paths import TrainingOutputPaths
from .annotation_store import ANSWER_SHEET_FORMATS, AnswerSheet
from .label_proposal import add_placeholder_labels, discover_initial_labels, resume_labels
from .label_store import LabelsFile
from .pipeline_trainer import PipelineTrainer
from .retraining_loop import RetrainingLoop
from .session import AnnotationSession

if TYPE_CHECKING:
    from .server import AnnotationServer

# With Python's default of 5 ms, the fit's thread would delay every step of a response by that.
_THREAD_SWITCH_INTERVAL_SECONDS = 0.0005


@dataclass(frozen=True, kw_only=True)
class AnnotationJob:
    """The arguments of `weak teach`.

    answers_path (Path | None): The answer sheet. By default, a sibling of `output_directory`.
    input_paths (InputPaths): The input files other than the labels. None may be overwritten.
    overwrite (bool): Whether to replace a model whose examples or answers the sheet lacks.
    label_count (int | None): The number of labels to discover if `builder` has none.
    """

    builder: PipelineBuilder
    corpus: InputOptions
    output_directory: Path
    answers_path: Path | None = None
    input_paths: InputPaths = ()
    seed: int = 0
    device: str | None = None
    overwrite: bool = False
    label_count: int | None = None

    def run(self, *, port: int, open_browser: bool) -> Iterator[str]:
        """Serve the page until the user finishes, and yield the lines to print."""
        check_range("teach", "--port", port, 0, 2**16 - 1)
        check_range("teach", "--seed", self.seed, 0, 2**31)
        with closing(_create_server(port)) as server:
            loop = self.create_loop()
            sheet_path = loop.session.sheet.path
            yield str(loop.refit())
            server.start(loop)
            yield f"Each answer is saved to {sheet_path} immediately."
            yield f"After Ctrl-C, the same command resumes. Open this page:\n\n  {server.url}\n"
            if open_browser:
                # A terminal browser would block until it exits.
                threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
            sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_SECONDS)
            try:
                yield from loop.run()
            except KeyboardInterrupt:
                yield f"Your answers are in {sheet_path}. Run the same command to resume."
                raise

    def create_loop(self) -> RetrainingLoop:
        """Validate the output paths, read the corpus and earlier answers, and return the loop.

        No fit is run.
        """
        has_labels = self._has_labels()
        builder = self.builder if has_labels else add_placeholder_labels(self.builder)
        nlp = builder.build()
        textcat = find_textcat(nlp)
        if textcat.model.reads_pairs:
            raise InputError(
                "Expected a config for single texts, but got one for pairs. Teach pairs with a "
                "sheet from `weak review`."
            )
        directory = self.output_directory
        sheet_path = self.answers_path or get_sibling_path(directory, "answers.csv")
        labels_path = get_sibling_path(directory, "labels.yml")
        report_path = get_sibling_path(directory, "report.html")
        self._check_output_paths(nlp, sheet_path, labels_path, report_path)
        corpus = FitData(self.corpus).read_corpus(required=True)
        builder = builder.resolve_language(corpus.texts)
        labels_file = LabelsFile(labels_path, textcat.label_set)
        if not has_labels:
            labels_file = self._propose_labels(builder, corpus.texts, labels_file, sheet_path)
        sheet = AnswerSheet(sheet_path, self.corpus.encoding)
        session = AnnotationSession(corpus.texts, sheet, labels_file, self.seed)
        session.is_reviewing_labels = not (has_labels or sheet.rows)
        if not self.overwrite:
            # An earlier training row may have joined the random sample. The sheet still has it.
            answers = [*session.get_examples(TEACH), *session.get_examples(MEASURE)]
            check_supervision_retained(directory / textcat.name, answers, has_oracle=False)
        if not labels_path.exists() and not has_labels:
            labels_file.write(session.labels)
        trainer = PipelineTrainer(
            replace(builder, labels=None),
            corpus,
            command_context=self._build_command_context(sheet_path),
            report_path=report_path,
            seed=self.seed,
            device=self.device,
        )
        return RetrainingLoop(session, trainer, seed=self.seed, title=corpus.origin.name)

    def _has_labels(self) -> bool:
        """Return whether --labels or the config has labels. If so, reject `label_count`."""
        builder = self.builder
        if builder.labels is None and not builder.load_component_settings().get("labels"):
            return False
        if self.label_count is not None:
            raise InputError(
                "Expected either labels or --label-count, which is the number of labels to "
                "discover, but got both. Omit one."
            )
        return True

    def _propose_labels(
        self, builder: PipelineBuilder, texts: list[str], placeholder: LabelsFile, sheet_path: Path
    ) -> LabelsFile:
        """Return `placeholder` with an earlier run's labels, or else with discovered ones."""
        settings = placeholder.initial_labels
        if labels_file := resume_labels(placeholder.path, sheet_path, settings):
            return labels_file
        labels = discover_initial_labels(
            builder,
            texts,
            settings,
            label_count=self.label_count,
            seed=self.seed,
            device=self.device,
        )
        return replace(placeholder, initial_labels=labels)

    def _build_command_context(self, sheet_path: Path) -> CommandContext:
        """Return the paths and options for the next commands, one of which resumes this run."""
        options = {"--answers": self.answers_path, "--seed": str(self.seed or "")}
        return CommandContext(
            model_directory=self.output_directory,
            corpus=self.corpus,
            teach_options={**self.builder.to_options(), **options},
            answers_path=sheet_path,
        )

    def _check_output_paths(
        self, nlp: Language, sheet_path: Path, labels_path: Path, report_path: Path
    ) -> None:
        """Raise `InputError` if an output is invalid or would replace an input or user file."""
        if is_standard_stream(sheet_path):
            raise InputError("Expected a file path for --answers, but got '-'. Name a file.")
        input_paths = [*self.input_paths, *list_config_paths(nlp.config.interpolate())]
        check_outside_pipelines(sheet_path, self.output_directory)
        # Only this output may also be the --labels file.
        check_output_path(labels_path, input_paths)
        input_paths.append(self.builder.labels)
        check_output_file(sheet_path, input_paths, ANSWER_SHEET_FORMATS)
        TrainingOutputPaths(report_path, None, None).check(self.output_directory, input_paths)
        check_output_directory(self.output_directory, input_paths, nlp, find_textcat(nlp).name)


def _create_server(port: int) -> AnnotationServer:
    """Create the server on `port`. Raise `InputError` if Flask or Waitress is not installed."""
    try:
        from .server import AnnotationServer
    except ModuleNotFoundError:
        raise InputError(
            "Expected Flask and Waitress for the page, but they are missing. "
            "Run: pip install 'spacy-weak[teach]'"
        ) from None
    return AnnotationServer(port)
