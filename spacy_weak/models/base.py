"""The base class of the models, which learn from a method's pseudo-labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, cast

import torch
from spacy.tokens import Doc
from thinc.api import Model

from ..algorithms.pseudo_labels import PseudoLabels
from ..capabilities import Capabilities
from ..encoders.protocols import TextEncoder
from ..encoders.runtime.devices import resolve_device
from ..errors import InputError, check_range
from ..features.corpus_features import CorpusFeatures
from ..inference.cascade import EncodedCascade
from ..labels import LabelSet
from ..text.doc_utils import get_doc_text
from ..utils.arrays import Array
from .encoder_shim import EncoderShim
from .exported_weights import PACKAGE_HINT, ExportedWeights

Backprop = Callable[[Array], list[Doc]]

# The default size of the sample that a fit encodes.
DEFAULT_MAX_TEXTS = 20_000


class Student(Model[list[Doc], Array], Capabilities, ABC):
    """A thinc model from Docs to logits, which can learn from any method's pseudo-labels."""

    # The neighbour graph is quadratic in the text count, and accuracy plateaus well below this.
    max_texts = 50_000
    # Whether it learns to ignore boilerplate, so that prediction need not remove it.
    discounts_boilerplate = False
    # Whether prediction releases the GIL, so that it can overlap with I/O in another thread.
    releases_gil = False
    device_override: torch.device | None = None

    @property
    def device(self) -> torch.device:
        """The device of the last `fit` or `use_device`, or else spaCy's current one."""
        return self.device_override or resolve_device(None)

    def set_max_texts(self, max_texts: int) -> Self:
        """Set the maximum number of corpus texts that a fit encodes, and return this model."""
        check_range("the model", "max_texts", max_texts, 1, Student.max_texts)
        self.max_texts = max_texts
        return self

    def to_gpu(self, gpu_id: int) -> None:
        """Run the transformer encoders on GPU `gpu_id`. The linear heads stay in NumPy."""
        self.use_device(f"cuda:{gpu_id}")

    def to_cpu(self) -> None:
        """Run this model and its `Student` layers on the CPU."""
        self.use_device("cpu")

    def use_device(self, name: str) -> None:
        """Set the device of this model and of every `Student` among its layers."""
        for node in self.walk():
            if isinstance(node, Student):
                node.device_override = resolve_device(name)

    def __getstate__(self) -> Any:
        """Return the pickle state, with `device_override` reset to None."""
        # The machine that unpickles may not have this one's device.
        state, slots = cast(Any, super().__getstate__())
        return (state or {}) | {"device_override": None}, slots

    @abstractmethod
    def get_encoders(self, labels: LabelSet, lang: str) -> list[TextEncoder]:
        """Return the frozen encoders that supply the training features, loading them if needed."""

    @abstractmethod
    def initialize_weights(self, labels: LabelSet, lang: str) -> None:
        """Set zero-shot weights from the label names, unless the model already has weights."""

    @abstractmethod
    def fit(self, pseudo_labels: PseudoLabels, corpus: CorpusFeatures, seed: int) -> Array:
        """Train from scratch. Replace arrays and layers, and never modify them in place.

        RETURNS (Array): The new logits for `corpus`, of shape (text_count, label_count).
        """

    @abstractmethod
    def embed_and_predict(self, texts: list[str], lang: str) -> tuple[Array, Array]:
        """Return embeddings (text_count, size) and logits (text_count, label_count).

        A model with a frozen encoder reads and writes the on-disk cache.
        """

    @property
    def keeps_encoder(self) -> bool:
        """Whether the fitted model retains a sentence encoder, for use at prediction time."""
        return self.reads_strings and not self.reads_pairs

    def get_text(self, doc: Doc) -> str:
        """Return the string that the model reads for `doc`."""
        return get_doc_text(doc)

    def forward(self, texts: list[str]) -> tuple[Array, Backprop]:
        """Return logits of shape (text_count, label_count), and the backprop callback.

        A model that sets `reads_strings` implements this.
        """
        raise NotImplementedError

    def predict_logits(self, texts: list[str]) -> Array:
        """Return logits of shape (text_count, label_count), without creating Docs."""
        return self.forward(texts)[0]

    def get_cascade(self) -> EncodedCascade | None:
        """Return the cascade that `predict_logits` runs, or None if this model is not one."""
        return None

    def adopt_encoders(self, other: Student) -> None:
        """Use each loaded encoder of `other` that has the same settings as one of this model's."""
        for shim, other_shim in zip(self._list_shims(), other._list_shims(), strict=False):
            shim.adopt_encoder(other_shim)

    def _list_shims(self) -> list[EncoderShim]:
        """Return the wrappers of the frozen encoders in all layers."""
        shims = (shim for node in self.walk() for shim in node.shims)
        return [shim for shim in shims if isinstance(shim, EncoderShim)]

    def make_variant_predictor(self, doc: Doc) -> Callable[[list[Doc]], Array]:
        """Return a function that predicts logits for edited copies of `doc`, to explain it."""
        return self.predict

    def compute_zero_shot_logits(self, vectors: Array, labels: LabelSet, lang: str) -> Array | None:
        """Score embeddings of `embed_and_predict` by their similarity to the label embeddings.

        RETURNS (Array | None): One row per vector, or None if the model has no frozen encoder.
        """
        return None

    def get_export_kind(self, labels: LabelSet, lang: str) -> str:
        """Return the standalone export format: encoder-based or a token score table.

        The base implementation raises InputError, because the model cannot be exported.
        """
        raise InputError(
            f"Expected the default or the fast model, but got {type(self).__name__}. "
            f"{PACKAGE_HINT}, or train with --config default."
        )

    def export_weights(self) -> ExportedWeights:
        """Return the data of a standalone export. Call `get_export_kind` first."""
        raise NotImplementedError


def forward_texts(model: Student, docs: list[Doc], is_train: bool) -> tuple[Array, Backprop]:
    """Run a model that `reads_strings` on Docs. This is its thinc forward function."""
    texts = list(map(model.get_text, docs))
    if is_train:
        return model.forward(texts)
    return model.predict_logits(texts), lambda _: []
