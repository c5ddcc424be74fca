"""Refusing to replace a model with one that lacks its labelled examples or oracle answers."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import srsly

from ..errors import InputError
from ..training.fit_metadata import FitMetadata
from ..training.supervision import describe_missing_supervision


def check_supervision_retained(
    component_directory: Path, examples: Sequence[tuple[str, Any]], *, has_oracle: bool
) -> None:
    """Raise `InputError` if the saved model learned from labels that the new fit lacks.

    component_directory (Path): The saved component that would be replaced. It need not exist.
    examples (Sequence[tuple]): The (text, label) pairs of the new fit.
    """
    missing = None
    # A damaged model cannot be loaded, and its error message advises training again.
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        cfg = srsly.read_json(component_directory / "cfg")
        missing = describe_missing_supervision(
            FitMetadata.from_dict(cfg["fit"]) if "fit" in cfg else None,
            [text for text, _ in examples],
            has_oracle=has_oracle,
            is_updated=bool(cfg.get("is_updated")),
        )
    if missing:
        raise InputError(
            f"Expected the new fit to keep what '{component_directory.parent}' learned from, but "
            f"it lacks {missing}. Pass the file of examples or answers with --examples, start "
            "from that model with `weak train --from`, choose another output directory, or "
            "pass --overwrite to replace that model."
        )
