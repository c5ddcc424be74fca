"""The loop that refits the model while answers arrive, and saves it when the user finishes."""

from concurrent.futures import Future

from ..errors import InputError
from ..io.review_sheet import TEACH
from ..report.fit_report import FitReport
from ..utils.progress import disable_progress_bars
from .pipeline_trainer import PipelineTrainer
from .prediction_snapshot import PredictionSnapshot
from .session import AnnotationSession

_POLL_INTERVAL_SECONDS = 0.1


class RetrainingLoop:
    """Runs the fits on the main thread, while the server's threads change `session`.

    title (str): The corpus's name, for the page's heading.
    fit_count (int): The number of completed fits, by which the page detects a new model.
    """

    def __init__(
        self, session: AnnotationSession, trainer: PipelineTrainer, *, seed: int, title: str
    ) -> None:
        self.session = session
        self.title = title
        self.trainer = trainer
        self.fit_count = 0
        self._seed = seed
        self._fit_error: str | None = None
        self._is_fitting = False
        self._save_request: Future[list[str]] | None = None

    @property
    def status(self) -> str:
        """A message on whether the model is up to date, or on why the last fit failed."""
        if self._is_fitting or self.session.retraining_requested.is_set():
            return "Learning…"
        return self._fit_error or "The model has learned every answer."

    def refit(self) -> FitReport:
        """Fit on the current labels and answers, update the session's predictions, and report."""
        session = self.session
        with session.lock:
            self._is_fitting = True
            session.retraining_requested.clear()
            labels = session.labels
            examples = session.get_examples(TEACH)
            candidate_texts = session.get_candidate_texts()
            sample_texts = session.get_sample_texts()
        try:
            textcat, self._report = self.trainer.fit(labels, examples)
            snapshot = PredictionSnapshot.from_fit(
                textcat, self._report, candidate_texts, sample_texts, self._seed
            )
            with session.lock:
                session.set_snapshot(snapshot, len(examples))
                self.fit_count += 1
                self._fit_error = None
        finally:
            self._is_fitting = False
        return self._report

    def run(self) -> list[str]:
        """Refit on request until `finish` is called, then save and return the lines to print."""
        while True:
            if self.session.retraining_requested.wait(_POLL_INTERVAL_SECONDS):
                self._try_refit()
            elif (request := self._save_request) and (lines := self._try_save(request)):
                return [*lines, *self.trainer.describe_next_steps(self.session)]

    def finish(self) -> list[str]:
        """Ask `run` to save the model, wait until it has, and return the summary's lines.

        A server thread calls this. If the last fit or the save fails, its error is raised.
        """
        with self.session.lock:
            request = self._save_request = self._save_request or Future()
        return request.result()

    def _try_refit(self) -> None:
        """Refit without progress bars. Store an `InputError` for `status` instead of raising it."""
        try:
            with disable_progress_bars():
                self.refit()
        except InputError as error:
            self._fit_error = f"The model could not learn the last change. {error}"

    def _try_save(self, request: Future[list[str]]) -> list[str] | None:
        """Save the model, set the result or exception of `request`, and return the lines to print.

        Return None if saving failed, or if a refit must come first. In the latter case `request`
        stays pending.

        After a failure the page stays open, so that the user can fix the cause and finish again.
        """
        try:
            with self.session.lock:
                self.session.reload_sheet()
                if self.session.retraining_requested.is_set():
                    # `run` refits, and then calls this again.
                    return None
                if self._fit_error:
                    raise InputError(self._fit_error)
                lines = list(self.trainer.save(self.session, self._report))
        except (InputError, OSError) as error:
            self._save_request = None
            request.set_exception(error)
            return None
        request.set_result(lines)
        return lines
