"""The gold rows as input for the old pipeline of `weak evaluate --against`."""

from dataclasses import replace

from spacy.language import Language

from ..errors import InputError, format_values
from ..io.columns import TEXT_COLUMNS, Column, Row, find_matching_columns
from ..io.readers import InputOptions
from ..io.table import Table
from ..labels import normalize_name
from ..pipeline.column_selection import get_column_names
from ..pipeline.component import WeakTextCategorizer
from ..pipeline.loading import find_textcat
from ..pipeline.readers import check_columns
from ..utils.formatting import format_count
from .gold_sample import GoldSample
from .predictions import PipelineInput, read_metadata


def read_old_input(
    old_nlp: Language,
    new: WeakTextCategorizer,
    source: InputOptions,
    table: Table,
    gold: GoldSample,
) -> tuple[PipelineInput, list[str]]:
    """Return the gold rows' texts and metadata as the --against pipeline `old_nlp` reads them.

    Also return notes on how its columns differ from those of `new`. Raise `InputError` if its
    columns are blank in every row.
    """
    old = find_textcat(old_nlp)
    texts = gold.texts
    notes = []
    if old_table := read_with_old_columns(old, new, source, table, gold.rows):
        texts = old_table.read_texts()
        old_names = format_values(column.name for column in old_table.text_columns)
        new_names = format_values(column.name for column in table.text_columns)
        if not any(texts):
            raise InputError(
                f"Expected texts for the --against pipeline in {old_names}, but no labelled row "
                f"of {table.source.name} has any. Fill them in."
            )
        if old_names != new_names:
            notes.append(f"The old model read {old_names}, and the new model {new_names}.")
        if blank_count := texts.count(""):
            notes.append(
                f"The comparison omits {format_count(blank_count, 'row')} with no old text."
            )
    else:
        check_columns(old.model, source.text_column)
    meta = read_metadata(old, adapt_input_options(old, new, source), table, gold.rows)
    return PipelineInput(old_nlp, texts, meta), notes


def read_with_old_columns(
    old: WeakTextCategorizer,
    new: WeakTextCategorizer,
    source: InputOptions,
    table: Table,
    rows: list[Row],
) -> Table | None:
    """Return `rows` as a table of the columns that `old` was fitted on.

    table (Table): The file as it was read for `new`. It is not read again, as it may be a pipe.
    RETURNS (Table | None): None if `old` reads the same texts as `new`.
    """
    if _get_column_keys(old) == _get_column_keys(new):
        return None
    names = old.text_columns or _find_default_column(table)
    required_names = [*names, *filter(None, [old.pair_column])]
    if names and all(map(table.find_columns, required_names)):
        columns = [Column(column.name, column.heading) for column in table.columns]
        parsed = columns, enumerate(rows, 1)
        return Table(
            table.source,
            table.file_format,
            parsed,
            text_names=names,
            streamed=False,
            pair_name=old.pair_column,
        )
    if get_column_names(source.text_column)[0] or _may_share_texts(old, new, table):
        return None
    raise InputError(
        f"Expected the columns that the --against pipeline was fitted on, "
        f"{format_values(required_names or ['text'])}, but {table.source.name} has only "
        f"{format_values((column.name for column in table.columns), 100)}. Add them, or pass "
        "--text-column to score both pipelines on the same text."
    )


def adapt_input_options(
    old: WeakTextCategorizer, new: WeakTextCategorizer, source: InputOptions
) -> InputOptions:
    """Return `source`, without its `meta_column` if `old` and `new` have different fields.

    --meta-column names the metadata fields of the new pipeline.
    """
    return source if old.meta_fields == new.meta_fields else replace(source, meta_column=None)


def _get_column_keys(textcat: WeakTextCategorizer) -> tuple[list[str], str]:
    """Return the normalized names of the text columns and the pair column of the fit."""
    text_keys = list(map(normalize_name, textcat.text_columns))
    return text_keys, normalize_name(textcat.pair_column or "")


def _find_default_column(table: Table) -> list[str]:
    """Return the name of the default text column as a list of one item.

    Return `[]` for a review sheet, or unless exactly one column has a default name.
    """
    columns = [] if table.is_sheet else find_matching_columns(table.columns, TEXT_COLUMNS)
    return [columns[0].name] if len(columns) == 1 else []


def _may_share_texts(old: WeakTextCategorizer, new: WeakTextCategorizer, table: Table) -> bool:
    """Return whether the pipeline `old`, whose columns `table` lacks, can use `new`'s texts.

    Both or neither must classify pairs. If `old` used the default text column, `new` must use at
    most one. In a review sheet, `old` must use one column and `new` the default. Otherwise, `new`
    must name text columns, all of which `table` lacks too.
    """
    if bool(old.pair_column) != bool(new.pair_column):
        return False
    if not old.text_columns:
        return len(new.text_columns) <= 1
    if table.is_sheet:
        return not new.text_columns and len(old.text_columns) == 1
    # The file has neither pipeline's columns, so its one text column is all there is to read.
    return bool(new.text_columns) and not any(map(table.find_columns, new.text_columns))
