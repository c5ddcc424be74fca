"""Input size limits. Each is far above normal use, and docs/files.md lists them."""

from collections.abc import Callable, Iterable, Iterator

from ..errors import InputError

# The default of spaCy's `Language.max_length`.
MAX_TEXT_CHARACTERS = 1_000_000
MAX_ROW_CHARACTERS = 10_000_000
# Excel's limits. The one on columns applies to every format.
MAX_COLUMNS = 16_384
MAX_WORKSHEET_ROWS = 1_048_576
MAX_NESTING_DEPTH = 100
# A file may decompress to this many bytes or to this multiple of its size, whichever is larger.
MAX_DECOMPRESSED_BYTES = 2**30
MAX_COMPRESSION_RATIO = 100
# Unlike prediction, a fit or an evaluation holds its texts in memory.
MAX_IN_MEMORY_ROWS = 10_000_000
MAX_IN_MEMORY_CHARACTERS = 2**31
# An explanation scores the text again for each span that it deletes.
MAX_EXPLAINED_CHARACTERS = 50_000
MAX_SHEET_ROWS = 2000
# The number of texts that an oracle may be asked to label.
MAX_ORACLE_BUDGET = 20_000
# Every LLM prompt lists all labels.
MAX_ORACLE_LABELS = 1000
# Enough for 10,000 leaf labels and their ancestors.
MAX_LABELS = 20_000
# The depth of a taxonomy.
MAX_TAXONOMY_DEPTH = 20
# The number of metadata fields.
MAX_METADATA_FIELDS = 50
# The number of values in one metadata field of one text.
MAX_METADATA_VALUES = 10_000
MAX_LABEL_CHARACTERS = 10_000_000

_MAX_BATCH_ITEMS = 1000
_MAX_BATCH_CHARACTERS = 1_000_000


def check_limit(location: str, count: int, max_count: int, unit: str, advice: str) -> None:
    """Raise `InputError` if `count` exceeds `max_count`.

    location (str): The file, line or setting that the message names.
    unit (str): What is counted, such as "rows".
    advice (str): A sentence that tells the user what to change.
    """
    if count > max_count:
        raise InputError(
            f"{location}: expected at most {max_count:,} {unit}, but got more. {advice}"
        )


def iter_bounded_batches[Item](
    items: Iterable[Item], count_characters: Callable[[Item], int]
) -> Iterator[list[Item]]:
    """Yield batches that are bounded both in item count and in total characters."""
    batch = []
    character_count = 0
    for item in items:
        batch.append(item)
        character_count += count_characters(item)
        if len(batch) == _MAX_BATCH_ITEMS or character_count > _MAX_BATCH_CHARACTERS:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch
