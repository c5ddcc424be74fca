"""The settings that all steps of a fit share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..capabilities import get_capabilities
from ..errors import InputError
from ..labels import LabelSet
from ..methods.task import Method
from ..models.base import Student
from ..oracles.adapters import OracleFunction
from ..oracles.llm import LLM
from ..oracles.session import check_oracle
from .warm_start import EarlierModel

_MAX_SEED = 2**32 - 1


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """The component's configuration and the options of one `fit` call.

    output_labels (LabelSet): The labels in the user's order, which only the report and the
        scorer use. Every array within a fit has the columns of `labels`.
    clean (bool): Whether to remove markup and boilerplate from the texts.
    name (str): The component's name.
    spans_key (str | None): If set, each string or Doc is split into its spans or sentences.
    earlier_model (EarlierModel | None): The model that a warm start learns from.
    replaced_model (EarlierModel | None): A model whose examples the fit should warn of losing.
    """

    model: Student
    method: Method
    output_labels: LabelSet
    lang: str
    clean: bool
    oracle: OracleFunction | LLM | None
    budget: int | None
    seed: int
    device: str | None
    name: str = "weak_textcat"
    spans_key: str | None = None
    earlier_model: EarlierModel | None = None
    replaced_model: EarlierModel | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.seed, int | np.integer) or not 0 <= self.seed <= _MAX_SEED:
            raise InputError(
                f"Expected `seed` to be an integer from 0 to {_MAX_SEED}, but got {self.seed!r}."
            )
        check_oracle(self.oracle, self.budget, self.output_labels)
        if self.oracle is not None:
            self._require_oracle_support()
        if self.earlier_model:
            self._require_warm_start_support()
            self.earlier_model.match_labels(self.labels)

    @cached_property
    def labels(self) -> LabelSet:
        """The labels in the model's column order."""
        return self.output_labels.to_model_order()

    @property
    def method_name(self) -> str:
        """The lower-case name of the method's function or class."""
        return getattr(self.method, "__name__", type(self.method).__name__).lower()

    def _require_oracle_support(self) -> None:
        """Raise InputError if the model reads pairs or the method cannot query an oracle."""
        if self.model.reads_pairs or not get_capabilities(self.method).asks_oracle:
            actual = "pairs" if self.model.reads_pairs else "another method"
            raise InputError(
                "Expected the auto method and single texts, as only they can ask an oracle, but "
                f"got {actual}. Give labelled examples instead."
            )

    def _require_warm_start_support(self) -> None:
        """Raise InputError unless the method is `auto` and the model reads single texts."""
        if self.model.reads_pairs or self.method_name != "auto":
            actual = "pairs" if self.model.reads_pairs else self.method_name
            raise InputError(
                "Expected the auto method and single texts, as only they can learn from an earlier "
                f"model, but got {actual}. Use --method auto, or pass that model's examples again."
            )
