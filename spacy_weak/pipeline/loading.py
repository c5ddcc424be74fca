"""Loading a saved pipeline, and running it on batches of texts."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path

import numpy as np
import spacy
import srsly
from spacy.language import Language
from spacy.tokens import Doc

from ..errors import InputError, check_range, format_error, format_values
from ..inference.prediction_columns import check_label_set_name
from ..io.columns import Row
from ..text.doc_utils import META_KEY, make_doc
from ..utils.arrays import Array
from ..utils.limits import iter_bounded_batches
from ..utils.progress import show_progress
from .component import WeakTextCategorizer, predict_label_sets
from .serialization import check_format


def load_pipeline(
    model: str, device: str | None, min_score: float | None = None, label_set: str | None = None
) -> Language:
    """Load a pipeline by path or package name, and raise `InputError` if that fails.

    device (str | None): The device to predict on. None keeps spaCy's current device.
    min_score (float | None): Replaces each component's `min_score`, unless it is None.
    label_set (str | None): The only `weak_textcat` to leave enabled. None keeps them all.
    """
    check_range("the command", "--min-score", min_score or 0, 0.0, 1.0)
    try:
        nlp = spacy.load(model)
    except InputError:
        raise
    except Exception as error:
        # A newer pipeline's config can fail before its component checks the format version.
        for path in Path(model).glob("*/cfg"):
            _check_saved_format(path)
        raise InputError(
            f"Expected a pipeline saved by `spacy weak train`, but could not open '{model}': "
            f"{format_error(error)}.\nCheck the path, and pass --code if it needs your own code. "
            "If a newer spacy-weak saved it, upgrade; if it is damaged, copy or train it again."
        ) from error
    if label_set is not None:
        nlp.select_pipes(disable=_list_other_label_sets(nlp, label_set))
    for textcat in find_textcats(nlp):
        if device is not None:
            textcat.use_device(device)
        if min_score is not None:
            textcat.min_score = min_score
    return nlp


def _check_saved_format(path: Path) -> None:
    """Raise `InputError` if the `cfg` file at `path` has an unsupported `format_version`.

    A file that is unreadable or lacks that key is ignored.
    """
    cfg = None
    with suppress(OSError, ValueError):
        cfg = srsly.read_json(path)
    if isinstance(cfg, dict) and "format_version" in cfg:
        check_format(cfg)


def find_textcats(nlp: Language) -> list[WeakTextCategorizer]:
    """Return the enabled `weak_textcat` components, one per label set, or raise `InputError`."""
    if textcats := [pipe for _, pipe in nlp.pipeline if isinstance(pipe, WeakTextCategorizer)]:
        return textcats
    raise InputError(
        "Expected a pipeline with one weak_textcat or more, but its components are "
        f"[{format_values(nlp.pipe_names)}]. Use one that `spacy weak train` saved."
    )


def find_textcat(nlp: Language) -> WeakTextCategorizer:
    """Return the pipeline's only enabled `weak_textcat` component, or raise `InputError`."""
    textcats = find_textcats(nlp)
    if len(textcats) > 1:
        raise InputError(
            "Expected a pipeline with one weak_textcat, but it has the label sets "
            f"{format_values(textcat.name for textcat in textcats)}. Choose one with --label-set, "
            "or use a pipeline with one label set if the command lacks that option."
        )
    return textcats[0]


@contextmanager
def select_label_set(nlp: Language, name: str) -> Iterator[WeakTextCategorizer]:
    """Disable every `weak_textcat` except `name` inside the context, and yield that one."""
    with nlp.select_pipes(disable=_list_other_label_sets(nlp, name)):
        yield find_textcat(nlp)


def _list_other_label_sets(nlp: Language, name: str) -> list[str]:
    """Return the names of the label sets besides `name`. Raise `InputError` if it is unknown."""
    names = [textcat.name for textcat in find_textcats(nlp)]
    check_label_set_name(name, names)
    return [other_name for other_name in names if other_name != name]


def iter_annotated_batches(
    nlp: Language, texts: Iterable[str], total: int, meta: Iterable[Row] | None = None
) -> Generator[list[Doc]]:
    """Yield batches of annotated Docs, with a progress bar. A batch is valid until the next.

    The keys of their `cats` are the label names, without `label_prefix`.
    """
    textcat = find_textcat(nlp)
    with show_progress("Predicting", total) as bar:
        for batch, records in _iter_text_batches(nlp, texts, meta):
            with open_docs(nlp, batch, records) as docs:
                (scores,) = read_doc_scores(nlp, docs, batch, records)
                for doc, row in zip(docs, scores.tolist(), strict=True):
                    doc.cats = dict(zip(textcat.labels, row, strict=True))
                yield docs
            bar.update(len(batch))


def iter_score_batches(
    nlp: Language, texts: Iterable[str], total: int, meta: Iterable[Row] | None = None
) -> Generator[Array]:
    """Yield the only label set's scores, of shape (batch_size, n_labels), with a progress bar."""
    find_textcat(nlp)
    with closing(iter_label_set_batches(nlp, texts, total, meta)) as batches:
        yield from chain.from_iterable(batches)


def iter_label_set_batches(
    nlp: Language, texts: Iterable[str], total: int, meta: Iterable[Row] | None = None
) -> Generator[list[Array]]:
    """Yield the result of `score_label_sets` for each batch of `texts`, with a progress bar."""
    with show_progress("Predicting", total) as bar:
        for batch, records in _iter_text_batches(nlp, texts, meta):
            yield score_label_sets(nlp, batch, records)
            bar.update(len(batch))


def score_texts(nlp: Language, texts: list[str], meta: list[Row]) -> Array:
    """Return the only label set's scores for `texts`, of shape (n_texts, n_labels)."""
    find_textcat(nlp)
    return score_label_sets(nlp, texts, meta)[0]


def score_label_sets(nlp: Language, texts: list[str], meta: list[Row]) -> list[Array]:
    """Return scores of shape (n_texts, n_labels) for each component of `find_textcats`.

    Tokenization is slower than the fastest models, so it is skipped if no component needs Docs.
    """
    textcats = find_textcats(nlp)
    reads_strings = all(textcat.model.reads_strings for textcat in textcats)
    if reads_strings and len(nlp.pipeline) == len(textcats):
        return predict_label_sets(textcats, texts, meta)
    with open_docs(nlp, texts, meta) as docs:
        return read_doc_scores(nlp, docs, texts, meta)


def read_doc_scores(
    nlp: Language, docs: list[Doc], texts: list[str], meta: list[Row]
) -> list[Array]:
    """Return each label set's (n_docs, n_labels) scores for the `docs` that `open_docs` yielded.

    A component with a `spans_key` sets no `doc.cats`, so it scores each of `texts` as one span.
    """
    return [
        textcat.predict_strings(texts, meta)
        if textcat.spans_key
        else get_cats_matrix(docs, textcat.cats_keys)
        for textcat in find_textcats(nlp)
    ]


def get_cats_matrix(docs: list[Doc], names: Sequence[str]) -> Array:
    """Return the values of `doc.cats` for the keys `names`, of shape (n_docs, n_names)."""
    return np.array([[doc.cats[name] for name in names] for doc in docs])


@contextmanager
def open_docs(nlp: Language, texts: list[str], meta: list[Row]) -> Iterator[list[Doc]]:
    """Run the pipeline on `texts`, and yield Docs that are valid only inside the context."""
    # Without a memory zone, the vocabulary would keep every word that it has seen.
    with nlp.memory_zone():
        docs = [make_doc(nlp.tokenizer, text) for text in texts]
        for doc, record in zip(docs, meta, strict=False):
            doc.user_data[META_KEY] = record
        docs = list(nlp.pipe(docs))
        for doc in docs:
            doc.user_data.pop(META_KEY, None)
        yield docs


def _iter_text_batches(
    nlp: Language, texts: Iterable[str], meta: Iterable[Row] | None
) -> Iterator[tuple[list[str], list[Row]]]:
    """Yield batches of (texts, metadata), bounded by their characters plus their label scores."""
    records = iter(meta or ())
    label_count = sum(len(textcat.labels) for textcat in find_textcats(nlp))
    for batch in iter_bounded_batches(texts, lambda text: len(text) + label_count):
        yield batch, list(islice(records, len(batch)))
