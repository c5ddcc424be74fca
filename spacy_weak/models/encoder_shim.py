"""A frozen encoder inside a thinc model."""

from typing import Any

import srsly
from thinc.api import Shim

from ..encoders.transformer import Transformer


class EncoderShim(Shim):
    """Loads an encoder on first use. Its weights and tokenizer are saved with the pipeline.

    encoder_class (type): A class with `load`, `to_dict` and `from_dict`.
    name (str | None): The checkpoint's hub name or directory.
    settings (dict): Keyword arguments for `encoder_class.load`.
    """

    def __init__(self, encoder_class: Any, name: str | None, settings: dict[str, Any]) -> None:
        super().__init__(None, settings)
        self._encoder_class = encoder_class
        self._name = name

    @property
    def encoder(self) -> Any:
        """The encoder, or None if it is not loaded."""
        return self._model

    @property
    def sources(self) -> list[dict[str, Any] | None]:
        """The provenance (name, commit, licence) of each transformer in the loaded encoder."""
        attributes = vars(self._model).values() if self._model else ()
        return [value.source for value in attributes if isinstance(value, Transformer)]

    def load(self, default_name: str | None, **settings: Any) -> Any:
        """Return the encoder. On first use, load the configured checkpoint or else `default_name`.

        Return None if neither is set.
        """
        if self._model is None and (name := self._name or default_name):
            self._model = self._encoder_class.load(name, **self.cfg, **settings)
        return self._model

    def adopt_encoder(self, other: EncoderShim) -> None:
        """Share the encoder of `other` if none is loaded, and the two have the same settings.

        Both must be for the same language, on which the default checkpoint depends.
        """
        is_equal = (self._encoder_class, self._name) == (other._encoder_class, other._name)
        if self._model is None and is_equal and self.cfg == other.cfg:
            self._model = other._model

    def unload(self) -> None:
        """Drop the encoder, so that it is not saved. The next fit loads it again."""
        self._model = None

    def finish_update(self, optimizer: Any) -> None:
        """Do nothing, because the encoder is frozen."""

    def to_bytes(self) -> bytes:
        """Serialize the encoder as msgpack, or serialize None if it is not loaded."""
        return srsly.msgpack_dumps(self._model and self._model.to_dict())

    def from_bytes(self, data: bytes) -> EncoderShim:
        """Replace the encoder with the one, or None, that `to_bytes` saved. Return `self`."""
        saved = srsly.msgpack_loads(data)
        self._model = saved and self._encoder_class.from_dict(saved)
        return self
