"""Fitting the component with the settings of a config's [initialize] block."""

import random
import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.training import Example
from spacy.util import logger

from ..capabilities import get_capabilities
from ..errors import InputError, format_values
from ..io.columns import Row
from ..io.readers import InputOptions, TextColumns, combine_text_columns, read_table
from ..pairs import get_pair_text
from ..training.datasets import FitCorpus, Origin, fit_textcat
from ..training.examples import iter_gold_examples
from .readers import check_columns, read_labelled_examples, run_registered_reader
from .serialization import remove_llm_url

# The placeholder that spaCy passes when `initialize` is called without data.
_PLACEHOLDER_TEXTS = ["x y z"]


@dataclass(frozen=True)
class InitialData:
    """The data settings of the component's [initialize] block.

    corpus (str | Callable | None): A path or a registered reader. None uses the training texts.
    examples (str | Callable | None): A path or a registered reader of labelled texts.
    use_gold (bool): Whether the gold cats or spans of the training data are examples too.
    text_column (str | list[str] | None): The text column of those files, or several to join.
    pair_column (str | None): The column of a pair's second text.
    meta_column (str | list[str] | None): The metadata columns of `corpus`.
    encoding (str | None): The encoding of those files, if it is not UTF-8.
    """

    corpus: Any
    examples: Any
    use_gold: bool
    text_column: str | list[str] | None
    pair_column: str | None
    meta_column: str | list[str] | None
    encoding: str | None

    @property
    def columns(self) -> TextColumns:
        """`text_column`, combined with `pair_column` if that is set."""
        return combine_text_columns(self.text_column, self.pair_column)

    @property
    def origin(self) -> Origin:
        """The names of the text and pair columns, for the fit's metadata. It has no file name."""
        names = [self.text_column] if isinstance(self.text_column, str) else self.text_column or []
        return Origin(list(filter(str.strip, names)), self.pair_column or None)


def fit_from_config(
    textcat: Any,
    nlp: Language | None,
    data: InitialData,
    get_examples: Callable[[], Iterable[Example]],
    options: dict[str, Any],
) -> None:
    """Fit `textcat` on the corpus of `data`, or else on the texts from `get_examples`.

    If neither has texts and the method needs them, leave `textcat` unchanged, or raise `InputError`
    if the config has an [initialize] block for it.

    options (dict): The other keyword arguments of `fit`.
    """
    name = textcat.name
    check_columns(textcat.model, data.columns)
    examples = read_labelled_examples(
        data.examples,
        partial(read_table, text_column=data.columns, encoding=data.encoding),
        labels=textcat.label_set,
        lang=textcat.lang,
        component_name=name,
    )
    if data.use_gold:
        examples += _read_gold_examples(textcat, get_examples, options["seed"])
    required = get_capabilities(textcat.method).needs_corpus
    texts: list[Any] | None
    if data.corpus is not None or data.meta_column:
        texts, meta = _read_corpus_setting(data, textcat.lang, required)
    else:
        texts, meta = _read_training_texts(get_examples, nlp, name, required), None
        if texts and textcat.spans_key:
            # Only the Docs have span groups and sentence boundaries.
            texts = [example.reference for example in get_examples()]
    if texts is None:
        if textcat.fit_metadata is None:
            warnings.warn(
                f"'{name}' got no corpus, so it predicts from the names alone. To fit it, call its "
                f"fit(texts), or set `corpus` in [initialize.components.{name}].",
                stacklevel=3,
            )
        return
    report = fit_textcat(textcat, FitCorpus(texts, meta, data.origin), examples, **options)
    logger.info("%s: %s", name, report)
    for warning in report.oracle.warnings if report.oracle else ():
        warnings.warn(warning, stacklevel=3)
    if nlp:
        # `to_bytes` and pickle serialize the in-memory config.
        remove_llm_url(nlp.config, name)


def _read_gold_examples(
    textcat: Any, get_examples: Callable[[], Iterable[Example]], seed: int
) -> list[tuple[str, Any]]:
    """Return the training data's (text, label) pairs, or a sample of the model's `max_texts`."""
    examples = list(iter_gold_examples((example.reference for example in get_examples()), textcat))
    if len(examples) <= textcat.model.max_texts:
        return examples
    return random.Random(seed).sample(examples, textcat.model.max_texts)


def _read_corpus_setting(
    data: InitialData, lang: str, required: bool
) -> tuple[list[str], list[Row] | None]:
    """Read the texts and metadata of the file or registered reader that `data.corpus` names."""
    if isinstance(data.corpus, str | Path):
        options = InputOptions(
            data.corpus, data.columns, meta_column=data.meta_column, encoding=data.encoding
        )
        return options.read_corpus_with_meta(required)
    if data.meta_column:
        raise InputError(
            "Expected `corpus` to be a file, as `meta_column` is set, but got "
            f"{data.corpus!r:.60}. Set it to the file's path."
        )
    return [text for text, _ in run_registered_reader(data.corpus, "corpus", lang)], None


def _read_training_texts(
    get_examples: Callable[[], Iterable[Example]], nlp: Language | None, name: str, required: bool
) -> list[str] | None:
    """Return the non-empty texts of spaCy's training data.

    If there are none, return `[]` unless `required`. If `required`, raise `InputError` when the
    component has an [initialize] block, and otherwise return None to skip the fit.

    name (str): The component's name.
    required (bool): Whether the method needs a corpus.
    """
    blocks = nlp.config["initialize"]["components"] if nlp else {}
    setting = f"`corpus` in [initialize.components.{name}]"
    if unknown_names := [key for key in blocks if nlp and key not in nlp.component_names]:
        raise InputError(
            f"Expected {setting}, but got a block for {format_values(unknown_names)}, which the "
            "pipeline does not have. Name the block after the component."
        )
    stripped_texts = (get_pair_text(example.reference).strip() for example in get_examples())
    texts = list(filter(None, stripped_texts))
    if texts in ([], _PLACEHOLDER_TEXTS):
        if not required:
            return []
        if name in blocks:
            raise InputError(
                f"Expected {setting}, but got none, and no training data. "
                "Set it, for example with --paths.corpus texts.csv."
            )
        return None
    if nlp and nlp.config.interpolate()["training"].get("max_epochs") == -1:
        raise InputError(
            "Expected the whole corpus, but with max_epochs = -1 spaCy passes only its first "
            f"100 texts. Set {setting}."
        )
    return texts
