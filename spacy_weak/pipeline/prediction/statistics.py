"""The counts and the summary of a run of `weak predict`."""

import warnings
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from ...report.fit_summary import format_shares
from ...utils.formatting import escape_control_characters, format_count


@dataclass
class PredictionStatistics:
    """Counts over the output rows of one or more files.

    blank_count (int): Rows without text, excluding those in `header_row_count`.
    header_row_count (int): The extra header rows of a survey export.
    drifted_file_count (int): Files whose word frequencies differ from the fit's corpus.
    escaped_cell_count (int): Cells that the formula guard changed.
    malformed_line_count (int): Input lines that were reported and skipped.
    label_counts (dict[str, dict[str, int]]): Rows per predicted label, by label set.
    low_score_counts (dict[str, int]): Rows that scored below `min_score`, by label set.
    """

    row_count: int = 0
    blank_count: int = 0
    header_row_count: int = 0
    drifted_file_count: int = 0
    escaped_cell_count: int = 0
    malformed_line_count: int = 0
    label_counts: dict[str, dict[str, int]] = field(default_factory=dict)
    low_score_counts: dict[str, int] = field(default_factory=dict)

    def add(self, other: PredictionStatistics) -> None:
        """Add the counts of `other` to these, in place."""
        self.row_count += other.row_count
        self.blank_count += other.blank_count
        self.header_row_count += other.header_row_count
        self.drifted_file_count += other.drifted_file_count
        self.escaped_cell_count += other.escaped_cell_count
        self.malformed_line_count += other.malformed_line_count
        for set_name, counts in other.label_counts.items():
            totals = Counter(self.label_counts.get(set_name))
            totals.update(counts)
            self.label_counts[set_name] = totals
        for set_name, count in other.low_score_counts.items():
            self.low_score_counts[set_name] = self.low_score_counts.get(set_name, 0) + count

    def summarize(self, destination: str | Path, seconds: float, detail: str) -> str:
        """Format the counts for the terminal, and warn if any file has drifted.

        detail (str): A phrase that ends the first sentence, such as "from 3 files".
        """
        text_count = self.row_count - self.blank_count - self.header_row_count
        rows = format_count(self.row_count, "row")
        lines = [f"Wrote {rows} to {destination} in {seconds:.1f} s, {detail}."]
        if self.malformed_line_count:
            lines.append(f"Skipped {format_count(self.malformed_line_count, 'malformed line')}.")
        if self.header_row_count:
            rows = format_count(self.header_row_count, "extra header row")
            lines.append(f"Kept {rows}, with no label.")
        if self.blank_count:
            rows = format_count(self.blank_count, "row")
            note = f"The shares are of the other {text_count:,}."
            lines.append(
                f"{rows} had no text, and got no label. "
                f"{note if text_count else 'Check --text-column.'}"
            )
        if text_count:
            for set_name in self.label_counts:
                lines += self._format_label_set(set_name, text_count)
        if self.escaped_cell_count:
            lines.append(
                f"Added a leading ' to {format_count(self.escaped_cell_count, 'cell')} that a "
                "spreadsheet would run as a formula. spacy-weak removes it when reading. To join "
                "on these cells in another program, pass --no-formula-guard."
            )
        if self.drifted_file_count:
            warnings.warn(
                "These texts are unlike the corpus that the pipeline was fitted on: its most "
                "frequent words occur at different rates. Their labels may be wrong, even with "
                "high scores. Check the pipeline and the column; then check some rows with `weak "
                "review --purpose measure`, or fit again on texts like these.",
                stacklevel=2,
            )
        return "\n".join(lines)

    def _format_label_set(self, set_name: str, text_count: int) -> list[str]:
        """Return the summary's lines on one label set, with a heading if there are several."""
        lines = [f"{escape_control_characters(set_name)}:"] if len(self.label_counts) > 1 else []
        counts = self.label_counts[set_name]
        lines.append(format_shares({name: count / text_count for name, count in counts.items()}))
        if low_score_count := self.low_score_counts[set_name]:
            rows = format_count(low_score_count, "row")
            fraction = low_score_count / text_count
            lines.append(f"{rows} ({fraction:.1%}) scored below the minimum, and got no label.")
        return lines
