"""Reading texts and examples from what a config can name: a file or a registered reader."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from spacy.language import Language
from spacy.tokens import Doc
from spacy.training import Example

from ..errors import InputError
from ..io.audit_sheet import read_corrected_examples
from ..io.readers import PairColumns, TextColumns, combine_text_columns, read_table
from ..io.table import Table, parse_label_cell
from ..labels import LabelSet
from ..models.base import Student
from ..pairs import PAIR_MODEL_HINT, get_pair_text
from ..text.doc_utils import create_blank_pipeline

Reader = Callable[[Language], Iterable[Example]]


def check_columns(model: Student, columns: TextColumns) -> None:
    """Raise `InputError` if a pair column is specified for a model that reads single texts."""
    if isinstance(columns, PairColumns) and not model.reads_pairs:
        raise InputError(
            "Expected no pair column, as this model reads single texts, but got "
            f"{columns.second!r}. Leave it out. {PAIR_MODEL_HINT}"
        )


def read_labelled_examples(
    examples: Any,
    read_file: Callable[[str | Path], Table],
    *,
    labels: LabelSet,
    lang: str,
    label_column: str | None = None,
    component_name: str = "",
    allow_empty: bool = False,
) -> list[tuple[str, Any]]:
    """Read (text, label) pairs. From a review sheet, read the rows whose `purpose` is `teach`.

    examples (Any): A path, a list of paths, a registered reader or None.
    read_file (Callable): Reads a path as a table, with the caller's columns and encoding.
    component_name (str): The label column of a file that has none with a default name.
    allow_empty (bool): Whether to skip a file that has no rows.
    """
    if isinstance(examples, str | Path | list | None):
        tables = map(read_file, list_example_paths(examples))
        used_tables = [table for table in tables if table.row_count or not allow_empty]
        if not label_column and _has_only_named_column(used_tables, component_name):
            label_column = component_name
        return read_corrected_examples(used_tables, labels, label_column)
    pairs = [
        (text, names)
        for text, cats in run_registered_reader(examples, "examples", lang)
        if (names := parse_label_cell(cats, labels)) is not None
    ]
    if not pairs:
        raise InputError(
            "Expected labelled texts in `examples`, but it holds none. Set their cats, or omit "
            "the setting."
        )
    return pairs


def _has_only_named_column(tables: list[Table], name: str) -> bool:
    """Return whether any of `tables` has the column `name`, and no default label column."""
    return any(name and not table.has_labels and table.find_columns(name) for table in tables)


def list_example_paths(examples: Any) -> list[str | Path]:
    """Return the paths in `examples`, which is a path, a list of paths or None."""
    if not isinstance(examples, str | Path | list | None):
        raise InputError(
            f"Expected `examples` to be the paths of files, but got {examples!r:.60}. "
            "Pass them with --examples."
        )
    if examples is None:
        return []
    return examples if isinstance(examples, list) else [examples]


def run_registered_reader(reader: Any, setting: str, lang: str) -> list[tuple[str, Any]]:
    """Return the text and the cats, or None, of each example that `reader` yields.

    setting (str): The config key whose value is `reader`, for error messages.
    """
    expected = f"Expected `{setting}` to be a file's path or a registered reader"
    if not callable(reader):
        raise InputError(f"{expected}, but got {reader!r:.60}.")
    # If their file is missing, spaCy's readers raise an unclear error or only warn.
    path = getattr(reader, "path", ".")
    if path is None or not Path(path).exists():
        raise InputError(f"{expected} with a file, but its path '{path}' does not exist.")
    # A separate pipeline keeps the corpus's words out of the saved vocabulary.
    return [
        (get_pair_text(example.reference), example.reference.cats or None)
        for example in reader(create_blank_pipeline(lang))
    ]


def make_training_reader(path: str | None) -> Reader:
    """Build `spacy-weak.TrainingData.v1`, a reader for [corpora].

    path (str | None): A file in any supported format. With None, it yields one empty example.
    """
    return partial(_iter_training_examples, path)


def _iter_training_examples(path: str | None, nlp: Language) -> Iterator[Example]:
    """Yield an Example per row of `path`, with gold cats if its text is labelled.

    Of several components, each reads the column that has its name, and the first otherwise reads
    the default label column. If `path` is None, yield one empty Example.
    """
    if path is None:
        # `spacy train` requires at least one example, although the fit needs none.
        yield Example(Doc(nlp.vocab), Doc(nlp.vocab))
        return
    textcats: dict[str, Any] = {
        name: pipe
        for name, pipe in nlp.components
        if nlp.get_pipe_meta(name).factory == "weak_textcat"
    }
    settings = nlp.config.interpolate()["initialize"]["components"].get(next(iter(textcats)), {})
    columns = combine_text_columns(settings.get("text_column"), settings.get("pair_column"))
    table = read_table(path, columns, encoding=settings.get("encoding"))
    gold_cats: dict[str, dict[str, float]] = defaultdict(dict)
    for name, textcat in textcats.items():
        label_column = name if len(textcats) > 1 and table.find_columns(name) else None
        is_first = name == next(iter(textcats))
        if not textcat.spans_key and (label_column or (is_first and table.has_labels)):
            for text, gold_names in table.read_labelled(textcat.label_set, label_column):
                values = (float(label in gold_names) for label in textcat.labels)
                gold_cats[text].update(zip(textcat.cats_keys, values, strict=True))
    for text in table.read_texts():
        example = Example(nlp.make_doc(text), nlp.make_doc(text))
        example.reference.cats = dict(gold_cats.get(text, {}))
        yield example
