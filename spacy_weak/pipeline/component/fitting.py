"""Fitting the component, and the record of its last fit."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spacy.language import Language
from spacy.tokens import Doc, Span
from spacy.training import Example

from ...errors import InputError
from .. import serialization
from ..method_registry import check_method, resolve_method
from .base import ComponentBase

if TYPE_CHECKING:
    from ...features.fingerprints import FingerprintSet
    from ...methods.task import Method
    from ...report.fit_report import FitReport
    from ...training.fit import FitResult
    from ...training.fit_metadata import FitMetadata
    from ...training.settings import FitSettings
    from ...training.warm_start import EarlierModel

# A pair of texts is a tuple, or a Doc with the `text_pair` extension.
Text = str | Doc | Span | tuple[str, str]


class FittingMixin(ComponentBase):
    """`fit`, spaCy's `initialize`, and what the last fit recorded."""

    _clean: bool
    _method: Any

    @property
    def method(self) -> "Method":
        """The labelling method. It is resolved on first use, as prediction does not need it."""
        self._method = resolve_method(self._method)
        return self._method

    @method.setter
    def method(self, setting: Any) -> None:
        """Validate and store the labelling method: a callable, or the name or config of one."""
        check_method(setting)
        self._method = setting

    @property
    def fit_metadata(self) -> "FitMetadata | None":
        """The record of the last fit, or None if the component is unfitted."""
        from ...training.fit_metadata import FitMetadata

        return FitMetadata.from_dict(self.cfg["fit"]) if "fit" in self.cfg else None

    @property
    def text_columns(self) -> list[str]:
        """The input columns that were joined into each text of the last fit, if named."""
        metadata = self.fit_metadata
        return list(metadata.text_columns or []) if metadata else []

    @property
    def pair_column(self) -> str | None:
        """The input column of each pair's second text in the last fit."""
        metadata = self.fit_metadata
        return metadata.pair_column if metadata else None

    def set_input_columns(self, text_columns: list[str], pair_column: str | None) -> None:
        """Record the last fit's input columns, which commands then read from new files."""
        if metadata := self.fit_metadata:
            metadata = replace(metadata, text_columns=text_columns, pair_column=pair_column)
            self.cfg["fit"] = metadata.to_dict()

    def get_fingerprints(self, source: str) -> "FingerprintSet":
        """Return the hashes of the texts that the last fit saw, or an empty set if none were saved.

        source (str): "examples" for the labelled texts, or "corpus" for the unlabelled ones.
        """
        from ...features.fingerprints import FingerprintSet

        metadata = self.fit_metadata
        if metadata and metadata.fingerprints:
            return metadata.fingerprints[source]
        return FingerprintSet.from_dict(None)

    def fit(
        self,
        texts: Iterable[Text],
        *,
        examples: Any = None,
        meta: Any = None,
        warm_start: "bool | FittingMixin | None" = None,
        oracle: Any = None,
        budget: int | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> "FitReport":
        """Train on unlabelled texts. If this fails, the model is unchanged.

        texts (Iterable): Strings, Docs or Spans; for the pair model, tuples of two. Empty texts are
            skipped. Only labeldesc and the generation methods accept an empty corpus. With
            `spans_key`, each string or Doc is split into its spans or sentences.
        examples (Iterable[tuple] | DataFrame): (text, label) pairs, or a data frame with those two
            columns. The label is a list if the labels are not exclusive.
        meta (Any): A dict of fields for each text, a dict of columns, or a data frame.
        warm_start (bool | WeakTextCategorizer | None): True keeps what the present model has
            learned, and a component keeps what that one has. False trains from scratch. So does
            None, with a warning if that discards examples or answers.
        oracle (LLM | Callable | None): A source of labels for texts that the fit selects. An
            LLM first describes the labels, if any has no description or prototypes.
        budget (int | None): The maximum number of texts sent to `oracle`, plus requests for
            descriptions. By default, 300.
        seed (int): The same input and seed give the same model.
        device (str | None): "cpu", "cuda" or "mps". By default, spaCy's current device.
        RETURNS (FitReport): The fit's statistics, diagnostics and pseudo-labels.
        """
        from ...models.rollback import roll_back_on_error
        from ...training.fit import run_fit
        from ...training.settings import FitSettings

        self.label_set.require_labels()
        settings = FitSettings(
            model=self.model,
            method=self.method,
            output_labels=serialization.get_configured_labels(self.cfg, self.label_set),
            lang=self.lang,
            clean=self._clean,
            oracle=oracle,
            budget=budget,
            seed=seed,
            device=device,
            name=self.name,
            spans_key=self.spans_key,
            earlier_model=self._get_earlier_model(warm_start),
            replaced_model=self._get_earlier_model(warm_start is None),
        )
        with roll_back_on_error(self.model):
            result = run_fit(settings, texts, () if examples is None else examples, meta)
            cfg = self._build_fitted_cfg(result, settings)
        self.cfg = cfg
        self.label_set = result.scorer.labels
        self.text_scorer = result.scorer
        return result.report

    def _build_fitted_cfg(self, result: "FitResult", settings: "FitSettings") -> dict[str, Any]:
        """Return a copy of `cfg` with the labels, cleaning and metadata of a fit's `result`."""
        cfg = self.cfg | {"format_version": serialization.FORMAT_VERSION}
        cfg |= {"fit": result.metadata.to_dict(), **result.scorer.to_dict()}
        cfg.pop("is_updated", None)
        if settings.earlier_model and settings.earlier_model.is_updated:
            cfg["is_updated"] = True
        serialization.set_fitted_labels(cfg, result.scorer.labels, settings.output_labels)
        return cfg

    def _get_earlier_model(self, warm_start: Any) -> "EarlierModel | None":
        """Return the model that the `warm_start` argument of `fit` selects, or None."""
        from ...training.warm_start import EarlierModel

        if not isinstance(warm_start, bool | FittingMixin | None):
            raise InputError(
                "Expected `warm_start` to be True, False or a fitted weak_textcat, but got "
                f"{warm_start!r:.60}. For a saved one, pass spacy.load(path).get_pipe(name)."
            )
        source = self if warm_start is True else warm_start
        if not source or not ("fit" in source.cfg or source.cfg.get("is_updated")):
            return None
        return EarlierModel(source.text_scorer, source.fit_metadata, "is_updated" in source.cfg)

    def initialize(
        self,
        get_examples: Callable[[], Iterable[Example]],
        *,
        nlp: Language | None = None,
        corpus: Any = None,
        examples: Any = None,
        use_gold: bool = True,
        text_column: str | list[str] | None = None,
        pair_column: str | None = None,
        meta_column: str | list[str] | None = None,
        encoding: str | None = None,
        llm: str | None = None,
        llm_url: str | None = None,
        instructions: str | None = None,
        budget: int | None = None,
        seed: int = 0,
        device: str | None = None,
    ) -> None:
        """Run `fit` with the settings of [initialize.components.weak_textcat]."""
        from ...oracles.config import build_oracle_options
        from ..initialization import InitialData, fit_from_config

        self.label_set.require_labels()
        data = InitialData(
            corpus=corpus,
            examples=examples,
            use_gold=use_gold,
            text_column=text_column,
            pair_column=pair_column,
            meta_column=meta_column,
            encoding=encoding,
        )
        oracle_options = build_oracle_options(
            {"llm": llm, "llm_url": llm_url, "instructions": instructions, "budget": budget}
        )
        options = oracle_options | {"seed": seed, "device": device}
        fit_from_config(self, nlp, data, get_examples, options)
