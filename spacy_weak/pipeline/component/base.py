"""The state that the parts of the component share."""

from typing import TYPE_CHECKING, Any

from spacy.pipeline import TrainablePipe

from ...errors import InputError
from ...inference.doc_annotation import DocAnnotationMixin, validate_label_prefix

if TYPE_CHECKING:
    from ...models.text_scorer import TextScorer


class ComponentBase(DocAnnotationMixin, TrainablePipe):
    """A trainable pipe with a scorer, and the settings that determine where it writes."""

    lang: str
    text_scorer: "TextScorer"
    cfg: dict[str, Any]

    def _set_output_keys(self, label_prefix: str, spans_key: str | None) -> None:
        """Validate and set both settings. Store each in `cfg` only if it is not empty."""
        if spans_key and self.text_scorer.model.reads_pairs:
            raise InputError(
                f"Expected no `spans_key` with a model for pairs, but got {spans_key!r:.60}. "
                "Remove it, or choose a model for single texts."
            )
        self.label_prefix = validate_label_prefix(label_prefix)
        self.spans_key = spans_key or None
        for key, value in {"label_prefix": label_prefix, "spans_key": spans_key}.items():
            self.cfg.pop(key, None)
            if value:
                self.cfg[key] = value
