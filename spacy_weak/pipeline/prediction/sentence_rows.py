"""Expanding a table to one row per sentence, with the sentence's offsets in its text."""

from collections.abc import Iterator
from dataclasses import replace

from spacy.language import Language

from ...errors import InputError
from ...io.columns import Column, Record, make_unique_name
from ...io.table import Table
from ...text.sentences import find_sentence_offsets
from ..loading import find_textcats

_SENTENCE_COLUMN = "sentence"
_ADDED_COLUMNS = ("row_number", "start_char", "end_char", _SENTENCE_COLUMN)


def resolve_sentence_mode(nlp: Language, sentences: bool | None) -> bool:
    """Return whether to write a row per sentence. Raise `InputError` if a pair model would.

    sentences (bool | None): The user's choice. None selects sentences if a label set has a
        `spans_key`.
    """
    textcats = find_textcats(nlp)
    if sentences is None:
        return any(textcat.spans_key for textcat in textcats)
    if sentences and any(textcat.model.reads_pairs for textcat in textcats):
        raise InputError(
            "Expected a model of single texts for --sentences, but this one classifies pairs. "
            "Omit --sentences."
        )
    return sentences


def split_into_sentences(table: Table, lang: str, first_row_number: int = 1) -> Table:
    """Return a table with a row per sentence of `table`, and one for each row without text.

    The text columns are omitted, because repeating them would make the size quadratic.

    first_row_number (int): The `row_number` of the first row of `table`.
    """
    text_names = {column.name for column in table.text_columns}
    used_names = {*_ADDED_COLUMNS, *(column.name for column in table.columns)}
    output_names = {
        column.name: make_unique_name(column.name, used_names)
        if column.name in _ADDED_COLUMNS
        else column.name
        for column in table.columns
        if column.name not in text_names
    }
    columns = [
        replace(column, name=output_names[column.name])
        for column in table.columns
        if column.name in output_names
    ]

    def iter_records() -> Iterator[Record]:
        row_number = first_row_number
        for records in table.iter_batches():
            # Normalization would shift the offsets.
            texts = table.extract_raw_texts(records)
            for (line_number, row), text in zip(records, texts, strict=True):
                cells = {output_names[name]: row[name] for name in row if name in output_names}
                for start, end in find_sentence_offsets(text, lang) or [(0, 0)]:
                    values = (row_number, start, end, text[start:end])
                    yield line_number, cells | dict(zip(_ADDED_COLUMNS, values, strict=True))
                row_number += 1

    parsed = [*columns, *map(Column, _ADDED_COLUMNS)], iter_records()
    return Table(table.source, ".jsonl", parsed, text_names=[_SENTENCE_COLUMN], streamed=True)
