"""The result of `fit`."""

from pathlib import Path

from ..errors import InputError
from .answer_export import write_answers
from .fit_summary import FitSummary
from .html import render_page, wrap_in_iframe, write_page
from .pseudo_label_export import write_pseudo_labels


class FitReport(FitSummary):
    """A fit's summary and its exports. `str` gives plain text; a notebook shows the HTML."""

    def to_html(self, path: str | Path | None = None) -> str:
        """Render a self-contained HTML page, and write it to `path` if there is one.

        The page contains corpus text, so do not save it in the pipeline's directory.
        """
        page = render_page(self)
        if path is not None:
            write_page(Path(path), page)
        return page

    def export_pseudo_labels(self, path: str | Path) -> int:
        """Write the pseudo-labelled texts to a table or `.spacy` file, and return their count."""
        return write_pseudo_labels(Path(path), self)

    def export_answers(self, path: str | Path) -> int:
        """Write the oracle's answers to a review sheet, and return their count."""
        if self.oracle is None:
            raise InputError("Expected a fit with an oracle, but this one had none to answer it.")
        return write_answers(Path(path), self.oracle.answers, self._analysis.label_set)

    def _repr_html_(self) -> str:
        """Return the HTML report inside an iframe, which a Jupyter notebook displays."""
        return wrap_in_iframe(self.to_html())
