"""Fitting and saving the pipeline of an annotation session."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..counting.checked_rows import MIN_SAMPLE_TEXTS
from ..io.atomic_write import get_file_state, write_atomically
from ..labels import LabelSet
from ..methods.auto.oracle_evidence import correct_expected_accuracy
from ..pipeline.builder import PipelineBuilder, initialize_other_components
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.fit_data import FitCorpus
from ..pipeline.loading import find_textcat
from ..report.fit_report import FitReport
from ..report.next_steps import CommandContext, CommandOptions, NextStep, format_options
from ..report.output_paths import TrainingOutputPaths
from ..training.datasets import fit_textcat
from ..utils.formatting import format_count
from .session import AnnotationSession


class PipelineTrainer:
    """Holds the latest pipeline, and rebuilds it only when the labels change.

    command_context (CommandContext): Has the output directory, and the paths for `next_steps`.
    next_steps (list[NextStep]): The commands that follow the last `save`.
    """

    def __init__(
        self,
        builder: PipelineBuilder,
        corpus: FitCorpus,
        *,
        command_context: CommandContext,
        report_path: Path,
        seed: int,
        device: str | None,
    ) -> None:
        self._builder = builder
        self._corpus = corpus
        self._command_context = command_context
        self._output_directory = command_context.model_directory
        self._output_state = get_file_state(self._output_directory)
        self.report_path = report_path
        self.next_steps: list[NextStep] = []
        self._seed = seed
        self._device = device
        self._labels: LabelSet | None = None

    def fit(
        self, labels: LabelSet, examples: list[tuple[str, list[str]]]
    ) -> tuple[WeakTextCategorizer, FitReport]:
        """Fit on the corpus and `examples`, and return the component with its report."""
        if labels != self._labels:
            name, _ = self._builder.load_initialize_settings()
            # In `settings`, None would keep the config's `other`, which an edit may have replaced.
            overrides = self._builder.overrides | {f"components.{name}.other": None}
            settings = self._builder.settings | labels.to_dict()
            self._nlp = replace(self._builder, overrides=overrides, settings=settings).build()
            self._labels = labels
            initialize_other_components(self._nlp)
        textcat = find_textcat(self._nlp)
        report = fit_textcat(
            textcat,
            self._corpus,
            examples=examples,
            warm_start=False,
            seed=self._seed,
            device=self._device,
        )
        return textcat, report

    def save(self, session: AnnotationSession, report: FitReport) -> Iterator[str]:
        """Write the pipeline, the labels, the sheet and `report`, and yield the lines to print."""
        with write_atomically(self._output_directory, self._output_state) as temporary_path:
            self._nlp.to_disk(temporary_path)
        self._output_state = get_file_state(self._output_directory)
        with session.lock:
            session.labels_file.write(session.labels)
            session.sheet.flush_derived_cells()
            estimate = session.estimate_accuracy()
        # Only the length and the mean of `outcomes` are used. The mean must be row-weighted.
        outcomes = np.full(estimate.answered_count, estimate.minimum)
        report = replace(
            report,
            pseudo_labels=correct_expected_accuracy(report.pseudo_labels, outcomes, session.labels),
            measurement=str(estimate) if estimate.answered_count else "",
            command_context=replace(
                self._command_context,
                can_correct_counts=estimate.answered_count >= MIN_SAMPLE_TEXTS,
            ),
        )
        yield f"Learned from {format_count(report.examples, 'answer')}. {estimate}"
        yield f"Saved the pipeline to {self._output_directory}"
        yield f"Wrote the labels to {session.labels_file.path}"
        yield from TrainingOutputPaths(self.report_path, None, None).write(report)
        self.next_steps = report.next_steps

    def describe_next_steps(self, session: AnnotationSession) -> Iterator[str]:
        """Yield the lines to print after `save`: each next step's title and command."""
        for step in self.next_steps:
            yield f"{step.title}: {step.command}"
        options: CommandOptions = {
            "--labels": session.labels_file.path,
            "--examples": session.sheet.path,
            "--other": session.labels.other,
            "--multi-label": not session.labels.exclusive,
        }
        yield f"To fit on another corpus, give `weak train`: {format_options(options)}"
