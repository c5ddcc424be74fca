"""A fit's report as one HTML page."""

import html
from bisect import bisect_right
from pathlib import Path

from ..io.output_validation import InputPaths, check_replaceable
from ..io.writers import check_output_file, open_text_output
from ..utils.formatting import truncate_text
from ..utils.progress import show_progress
from .fit_summary import FitSummary
from .next_steps import quote_argument
from .templating import render_template

# With these limits and every text truncated, the page stays under 5 MB for any input.
_MAX_LABELS = 1000
# With more labels than this, each shows fewer and shorter texts.
_MAX_DETAILED_LABELS = 100
_MAX_EXPANDED_TEXT_BYTES = 4000
_MAX_TOTAL_EXPANDED_BYTES = 1_200_000
_MAX_TOTAL_MAP_BYTES = 2_000_000
_MAX_MAP_TEXT_BYTES = 32_000
_VISIBLE_SHARE_COUNT = 15
_GENERATOR_TAG = '<meta name="generator" content="spacy-weak">'
# The first six are Okabe and Ito's palette, which colour-blind readers can distinguish.
_COLOURS = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9"),
    *("#d55e00", "#7b4fc9", "#b5b01d", "#8c564b", "#e8384f"),
)
_NO_LABEL_COLOUR = "#9aa0a6"
_GOLDEN_ANGLE = 137.508


def render_page(report: FitSummary) -> str:
    """Compute every section of `report`, and render them as one self-contained page."""
    with show_progress("Reporting", 4, "steps", leave=False) as bar:
        for section in ("labels", "confusions", "groups", "map"):
            getattr(report, section)
            bar.update()
    label_indices = {label.name: index for index, label in enumerate(report.labels)}

    def get_colour(name: str | None) -> str:
        if name is None or name == report.other:
            return _NO_LABEL_COLOUR
        if (index := label_indices[name]) < len(_COLOURS):
            return _COLOURS[index]
        return f"hsl({index * _GOLDEN_ANGLE % 360:.0f},60%,{38 + 12 * (index % 3)}%)"

    def format_label_mask(names: list[str]) -> str:
        """Return a hexadecimal bit mask of the listed labels' indices, which bounds its length."""
        indices = (label_indices[name] for name in names)
        return hex(sum(1 << index for index in indices if index < _MAX_LABELS))

    is_detailed = len(label_indices) <= _MAX_DETAILED_LABELS
    return render_template(
        "report.html",
        report=report,
        pseudo_labels=report.pseudo_labels,
        labels=report.labels[:_MAX_LABELS],
        texts_per_list=3 if is_detailed else 2,
        text_bytes=400 if is_detailed else 220,
        expanded_bytes=min(
            _MAX_EXPANDED_TEXT_BYTES,
            _MAX_TOTAL_EXPANDED_BYTES // (6 * min(len(label_indices), _MAX_LABELS)),
        ),
        visible_share_count=_VISIBLE_SHARE_COUNT,
        catch_all_names=report._catch_all_names,
        verdict_title=report._verdict_title,
        map_text_bytes=_choose_map_text_bytes(
            [point.text for point in report.map],
            _MAX_TOTAL_MAP_BYTES if is_detailed else _MAX_TOTAL_MAP_BYTES // 4,
        ),
        working_directory=quote_argument(str(Path.cwd())),
        label_indices=label_indices,
        format_label_mask=format_label_mask,
        get_colour=get_colour,
    )


def _choose_map_text_bytes(texts: list[str], max_total_bytes: int) -> int:
    """Return a size limit per text that keeps `texts` within `max_total_bytes` and cuts few."""
    sizes = [len(html.escape(truncate_text(text, _MAX_MAP_TEXT_BYTES)).encode()) for text in texts]
    return bisect_right(
        range(1, _MAX_MAP_TEXT_BYTES + 1),
        max_total_bytes,
        key=lambda limit: sum(min(size, limit) for size in sizes),
    )


def wrap_in_iframe(page: str) -> str:
    """Wrap `page` for a notebook, so that their styles do not affect each other."""
    return (
        f'<iframe title="Fit report" sandbox="allow-scripts" srcdoc="{html.escape(page)}" '
        'style="width:100%;height:800px;border:1px solid #8884"></iframe>'
    )


def check_page_path(path: Path, inputs: InputPaths = ()) -> None:
    """Raise InputError unless `path` is a new HTML file or an earlier report."""
    check_output_file(path, inputs, formats=[".html", ".htm"])
    check_replaceable(path, "an earlier report", _is_report)


def _is_report(path: Path) -> bool:
    """Return whether the file at `path` starts with the generator tag of an HTML fit report."""
    with path.open("rb") as file:
        return _GENERATOR_TAG.encode() in file.read(500)


def write_page(path: Path, page: str) -> None:
    """Write the HTML `page` to `path`. Raise InputError if that would replace a non-report file."""
    check_page_path(path)
    with open_text_output(path) as file:
        file.write(page)
