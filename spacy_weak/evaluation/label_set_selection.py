"""Choosing the label sets that `weak evaluate` scores, and the column of each one's gold labels."""

from spacy.language import Language

from ..errors import InputError, format_values
from ..io.table import Table
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.loading import find_textcats


def select_gold_columns(
    nlp: Language, table: Table, label_column: str | None
) -> dict[str, str | None]:
    """Map the name of each enabled label set that `table` has gold labels for to their column.

    In a pipeline with several sets, that column has the set's name. None selects the default.
    """
    names = [textcat.name for textcat in find_textcats(nlp)]
    set_count = sum(isinstance(pipe, WeakTextCategorizer) for _, pipe in nlp.components)
    columns: dict[str, str | None] = {
        name: matches[0].name for name in names if (matches := table.find_columns(name))
    }
    if len(names) == 1:
        return {names[0]: label_column or (columns.get(names[0]) if set_count > 1 else None)}
    if label_column:
        raise InputError(
            f"Expected --label-set with --label-column, as the pipeline has the label sets "
            f"{format_values(names)}. Name the set that {label_column!r} belongs to."
        )
    if not columns:
        raise InputError(
            f"Expected a column of gold labels named after a label set, {format_values(names)}, "
            f"but {table.source.name} has none. Rename its label column, or pass --label-set."
        )
    return columns


def match_old_label_set(old_nlp: Language, name: str, scored_set_count: int) -> str:
    """Return the name of the --against pipeline's label set to compare with the set `name`.

    scored_set_count (int): The number of label sets that are scored. Only if both that and the
        old pipeline's number are 1 may the names differ.
    """
    old_names = [textcat.name for textcat in find_textcats(old_nlp)]
    if len(old_names) == scored_set_count == 1:
        return old_names[0]
    if name not in old_names:
        raise InputError(
            f"Expected the --against pipeline to have the label set {name!r}, but it has "
            f"{format_values(old_names)}. Choose one to compare with --label-set."
        )
    return name
