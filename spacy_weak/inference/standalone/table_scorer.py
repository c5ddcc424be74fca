"""Loading the fast model from an export's files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.numpy

from ...labels import LabelSet
from ...utils.arrays import Array
from ..string_scorer import StringScorer, load_preprocessors
from ..wordpiece_table import WordPieceTable
from . import file_names


@dataclass(frozen=True)
class TableScorer(StringScorer):
    """Scores strings with an exported table of subword logits."""

    table: WordPieceTable

    @classmethod
    def load(
        cls, directory: Path, settings: dict[str, Any], labels: LabelSet, set_index: int
    ) -> TableScorer:
        """Load the exported lookup table of per-subword logits from the files in `directory`."""
        weights_name = file_names.add_set_prefix(file_names.WEIGHTS, set_index)
        tokenizer_name = file_names.add_set_prefix(
            file_names.TOKENIZER, settings.get("encoder_index", set_index)
        )
        arrays = safetensors.numpy.load_file(directory / weights_name)
        table = WordPieceTable(
            (directory / tokenizer_name).read_text("utf-8"),
            token_ids=arrays["pieces"],
            weights=arrays["weights"],
            rows=arrays["rows"],
            bias=arrays["bias"],
        )
        cleaner, passages = load_preprocessors(settings, settings["lang"])
        return cls(labels, settings["lang"], cleaner, passages, table=table)

    def predict_logits(self, texts: list[str]) -> Array:
        """Return (text_count, label_count) logits from the lookup table of subword logits."""
        return self.table(texts)
