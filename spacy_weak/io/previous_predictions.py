"""Detection of a previous output of `predict` to which the user has added nothing."""

import zipfile
from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..inference.prediction_columns import (
    CATS_COLUMN,
    PATH_COLUMN,
    PREDICTION_COLUMN,
    SCORE_COLUMN,
    get_column_prefixes,
)
from ..labels import normalize_name
from .cell_conversion import cell_to_text, unescape_formula
from .columns import LABEL_COLUMNS
from .readers import InputOptions
from .table import Table
from .writers import JSON_FORMATS

_GOLD_COLUMN_NAMES = {name for group in LABEL_COLUMNS for name in group} - {"cats"}


def is_previous_prediction(path: Path, input_table: Table, set_names: Sequence[str]) -> bool:
    """Return whether `path` is a `predict` output with no added column, gold label or worksheet.

    input_table (Table): The input table of the current `predict` command.
    set_names (Sequence[str]): The names of its label sets, which may also name gold columns.
    """
    prefixes = get_column_prefixes(set_names)
    output_table = InputOptions(path, prefixes[0] + PREDICTION_COLUMN).read_table(streamed=True)
    output_names = _index_column_names(output_table)
    input_names = _index_column_names(input_table)

    def add_prefixes(*names: str) -> set[str]:
        return {normalize_name(prefix + name) for prefix in prefixes for name in names}

    if not add_prefixes(PREDICTION_COLUMN, SCORE_COLUMN) <= output_names.keys():
        return False
    expected_names = {*add_prefixes(PREDICTION_COLUMN, SCORE_COLUMN, PATH_COLUMN), *input_names}
    if output_table.file_format in JSON_FORMATS:
        expected_names |= add_prefixes(CATS_COLUMN)
    elif output_table.file_format == ".spacy":
        expected_names.update((CATS_COLUMN, "text"))
    if not all({name, name.removeprefix("input_")} & expected_names for name in output_names):
        return False
    if any(
        _has_added_labels(output_table, output_names[name], input_table, input_names[name])
        for name in {*_GOLD_COLUMN_NAMES, *map(normalize_name, set_names)} & output_names.keys()
    ):
        return False
    return output_table.file_format != ".xlsx" or _count_worksheets(path) <= 1


def _index_column_names(table: Table) -> dict[str, str]:
    """Map each column's normalized name to its key in a row."""
    return {normalize_name(_normalize_cell(column.name)): column.name for column in table.columns}


def _has_added_labels(
    output_table: Table, output_column: str, input_table: Table, input_column: str
) -> bool:
    """Return whether any row of the output has a gold label that differs from the input's."""
    outputs = (_normalize_cell(row.get(output_column)) for _, row in output_table.iter_records())
    inputs = (_normalize_cell(row.get(input_column)) for _, row in input_table.iter_records())
    return any(label and label != original for label, original in zip_longest(outputs, inputs))


def _normalize_cell(cell: Any) -> str:
    """Convert a cell to a string that does not depend on the file format."""
    return unescape_formula(cell_to_text(cell)).strip().removesuffix(".0")


def _count_worksheets(path: Path) -> int:
    """Count the worksheets of the XLSX file at `path`, including hidden ones."""
    with zipfile.ZipFile(path) as archive:
        return sum(Path(name).match("xl/worksheets/*.xml") for name in archive.namelist())
