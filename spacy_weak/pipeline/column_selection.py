"""Reading a file by the columns that a pipeline was fitted on."""

import warnings
from dataclasses import dataclass, replace

from spacy.language import Language

from ..errors import InputError, format_values
from ..io.byte_source import ByteSource
from ..io.columns import (
    TEXT_COLUMNS,
    ColumnNames,
    find_matching_columns,
    get_candidate_column_names,
)
from ..io.readers import (
    InputOptions,
    PairColumns,
    TextColumns,
    combine_text_columns,
    read_nonempty_texts,
)
from ..io.table import Table
from .component import WeakTextCategorizer
from .loading import find_textcats
from .readers import check_columns

# The key under which `weak prepare` stores the columns that it joined.
ORIGIN_KEY = "prepared_from"
# In these formats, `text` is a whole document and not one of several columns.
_FORMATS_WITHOUT_COLUMNS = (".txt", ".spacy", "folder")


def get_column_names(columns: TextColumns) -> tuple[list[str], str | None]:
    """Return the non-blank text column names, and the pair column's name or None."""
    if isinstance(columns, PairColumns):
        names, pair_column = columns.first, columns.second
    else:
        names, pair_column = columns, None
    return list(filter(str.strip, [names] if isinstance(names, str) else names or [])), pair_column


@dataclass(frozen=True)
class ExpectedColumns:
    """The columns that the user named, or else those that the pipeline was fitted on.

    is_explicit (bool): Whether the user named `text_names`, so that no default may replace them.
    """

    text_names: list[str]
    pair_name: str | None
    is_explicit: bool

    @property
    def names(self) -> list[str]:
        """The text columns, followed by any pair column. Empty if there are no text columns."""
        return self.text_names and [*self.text_names, *filter(None, [self.pair_name])]

    def list_candidate_names(self) -> list[ColumnNames]:
        """Return each choice of names by which to find the header of a table."""
        candidates = [get_candidate_column_names(self.names)] if self.names else []
        return candidates if self.is_explicit else [*candidates, TEXT_COLUMNS]


def get_expected_columns(textcat: WeakTextCategorizer, options: InputOptions) -> ExpectedColumns:
    """Return the columns of `options`, with those of the fit as defaults."""
    check_columns(textcat.model, options.text_column)
    text_names, pair_name = get_column_names(options.text_column)
    return ExpectedColumns(
        text_names or textcat.text_columns, pair_name or textcat.pair_column, bool(text_names)
    )


def read_table_for_model(
    textcat: WeakTextCategorizer,
    options: InputOptions,
    streamed: bool = False,
    source: ByteSource | None = None,
) -> Table:
    """Read a table, by default with the columns that `textcat` was fitted on.

    source (ByteSource | None): The input, if it is already open.
    """
    check_columns(textcat.model, options.text_column)
    return read_table_with_columns(
        options, textcat.text_columns, textcat.pair_column, streamed, source
    )


def read_table_for_pipeline(
    nlp: Language, options: InputOptions, source: ByteSource | None = None, *, streamed: bool = True
) -> Table:
    """Read a table, by default with the columns that all label sets were fitted on."""
    check_shared_columns(nlp, options)
    return read_table_for_model(find_textcats(nlp)[0], options, streamed, source)


def check_shared_columns(nlp: Language, options: InputOptions) -> None:
    """Raise `InputError` if the label sets of `nlp` would read different columns."""
    first, *others = find_textcats(nlp)
    names = get_expected_columns(first, options).names
    for textcat in others:
        if (other_names := get_expected_columns(textcat, options).names) != names:
            raise InputError(
                f"Expected label sets that read the same columns, but {first.name!r} was fitted on "
                f"{format_values(names or ['text'])} and {textcat.name!r} on "
                f"{format_values(other_names or ['text'])}. Choose one with --label-set, or name "
                "the columns for all with --text-column."
            )


def read_texts_for_model(textcat: WeakTextCategorizer, options: InputOptions) -> list[str]:
    """Read the non-empty texts of `read_table_for_model`. Raise `InputError` if there are none."""
    return read_nonempty_texts(read_table_for_model(textcat, options), required=True)


def read_table_with_columns(
    options: InputOptions,
    text_columns: list[str],
    pair_column: str | None,
    streamed: bool = False,
    source: ByteSource | None = None,
) -> Table:
    """Read a table by `text_columns` and `pair_column`, unless `options` specifies others.

    A file that has none of these columns is read by its default column. A file that has only
    some of them raises `InputError`.
    """
    requested_columns, requested_pair = get_column_names(options.text_column)
    expected_names = [] if requested_columns else list(text_columns)
    if pair_column and not requested_pair:
        expected_names.append(pair_column)
    if not expected_names:
        return options.read_table(streamed, source)
    source = source or ByteSource(options.path, options.encoding)
    columns = combine_text_columns(requested_columns or text_columns, requested_pair or pair_column)
    first_error = None
    try:
        table = replace(options, text_column=columns).read_table(streamed, source)
        if table.is_sheet or _find_present_names(table, expected_names) == expected_names:
            return table
    except InputError as error:
        # The only cause may be that the header row was searched for by the expected names.
        first_error = error
    table = options.read_table(streamed, source)
    if first_error and _find_present_names(table, expected_names) == expected_names:
        raise first_error
    is_mail_directory = table.file_format == "folder" and table.find_columns("subject")
    has_columns = is_mail_directory or table.file_format not in _FORMATS_WITHOUT_COLUMNS
    if table.row_count and has_columns and not _find_present_names(table, [ORIGIN_KEY]):
        _check_missing_columns(table, expected_names)
    return table


def _check_missing_columns(table: Table, expected_names: list[str]) -> None:
    """Raise `InputError` if `table` has any of `expected_names`, and otherwise warn.

    The caller has established that not all are present. A review sheet gets no warning.
    """
    expected = format_values(expected_names)
    if present_names := _find_present_names(table, expected_names):
        raise InputError(
            f"Expected the columns that the pipeline was fitted on, {expected}, but "
            f"{table.source.name} has only {format_values(present_names)} of them. Add the missing "
            "columns, or name the columns to read with --text-column."
        )
    if not table.is_sheet:
        warnings.warn(
            f"The pipeline was fitted on {expected}, which {table.source.name} lacks, so "
            f"{format_values(column.name for column in table.text_columns)} is read instead.",
            stacklevel=2,
        )


def _find_present_names(table: Table, names: list[str]) -> list[str]:
    """Return those of `names` that are columns of `table`, ignoring case."""
    return [
        name
        for name in names
        if find_matching_columns(table.columns, get_candidate_column_names([name]))
    ]
