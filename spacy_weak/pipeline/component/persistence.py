"""Saving and loading the component."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

import srsly

from .. import serialization
from .base import ComponentBase

# The component is serialized without the vocabulary, which holds the words of predicted texts.
_VOCAB_KEY = "vocab"


class PersistenceMixin(ComponentBase):
    """spaCy's four serialization methods."""

    def to_bytes(self, *, exclude: Sequence[str] = ()) -> bytes:
        """Serialize the component without the vocab, first initializing an unfitted model."""
        self._initialize_if_labelled()
        return super().to_bytes(exclude=[*exclude, _VOCAB_KEY])

    def to_disk(self, path: str | Path, *, exclude: Sequence[str] = ()) -> None:
        """Save the component to `path` without the vocab, first initializing an unfitted model.

        Also write a checksum and, inside a saved pipeline, a sanitized config and licence notices.
        """
        self._initialize_if_labelled()
        super().to_disk(Path(path), exclude=[*exclude, _VOCAB_KEY])
        serialization.finalize_output_directory(Path(path), self.name, self.model)

    def from_bytes(self, data: bytes, *, exclude: Sequence[str] = ()) -> Self:
        """Load the settings, labels and weights from `to_bytes` output, and return `self`."""
        with serialization.wrap_deserialization_errors("these bytes"):
            cfg = srsly.json_loads(srsly.msgpack_loads(data)["cfg"])
            return self._restore(cfg, super().from_bytes, data, exclude)

    def from_disk(self, path: str | Path, *, exclude: Sequence[str] = ()) -> Self:
        """Verify the format and checksum at `path`, load the component, and return `self`."""
        with serialization.wrap_deserialization_errors(f"'{path}'"):
            cfg = srsly.read_json(Path(path, "cfg"))
            serialization.check_format(cfg)
            serialization.verify_checksum(Path(path))
            return self._restore(cfg, super().from_disk, Path(path), exclude)

    def _restore(
        self, cfg: dict[str, Any], load: Callable, source: Any, exclude: Sequence[str]
    ) -> Self:
        """Load a saved component into this one, and return `self`.

        Validate the saved `cfg`, call `load(source)` for the weights, and then replace this
        component's `cfg`, labels and scorer.
        """
        configured_labels = serialization.get_configured_labels(self.cfg, self.label_set)
        label_set = serialization.load_saved_labels(cfg, configured_labels)
        scorer = self.text_scorer.load_state(cfg, label_set)
        # The config's keys apply, unless the component was added without any settings.
        if self.label_prefix or self.spans_key or self.label_set.labels:
            label_prefix, spans_key = self.label_prefix, self.spans_key
        else:
            label_prefix, spans_key = cfg.get("label_prefix", ""), cfg.get("spans_key")
        load(source, exclude=[*exclude, _VOCAB_KEY])
        self.cfg = cfg
        self.label_set = label_set
        self.text_scorer = scorer
        self._set_output_keys(label_prefix, spans_key)
        return self

    def _initialize_if_labelled(self) -> None:
        """Load the model's encoder if there are labels, and otherwise do nothing.

        This runs before saving, so that even an unfitted pipeline loads offline.
        """
        if self.label_set.labels:
            self.text_scorer.initialize_model()
