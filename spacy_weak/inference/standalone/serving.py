"""Serving an export's model files, and the wheel's command `python -m NAME.serve`."""

import argparse
import sys
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..prediction_columns import check_label_set_name
from ..serving.server import check_server_libraries, run_server
from ..serving.service import DEFAULT_HOST, DEFAULT_PORT, PredictionService
from . import file_names
from .component import StandaloneTextCategorizer, predict_label_sets
from .settings import read_component_configs

_PACKAGE = __name__.partition(".")[0]


def load_export_service(
    directory: Path, min_score: float | None = None, label_set: str | None = None
) -> PredictionService:
    """Load the model files in `directory` for serving.

    min_score (float | None): Replaces each label set's `min_score`, unless it is None.
    label_set (str | None): The only label set to serve. None serves them all.
    """
    configs = read_component_configs(directory)
    if label_set is not None:
        check_label_set_name(label_set, configs)
        configs = {label_set: configs[label_set]}
    overrides: dict[str, Any] = {} if min_score is None else {"min_score": min_score}
    textcats = [
        StandaloneTextCategorizer(name, directory=directory, **config | overrides)
        for name, config in configs.items()
    ]
    return PredictionService(textcats, lambda texts, _: predict_label_sets(textcats, texts))


def main() -> None:
    """Serve the installed wheel's model, with the options in `sys.argv`."""
    parser = argparse.ArgumentParser(
        f"python -m {_PACKAGE}.serve", description="Answer POST /predict requests over HTTP."
    )
    parser.add_argument("--host", default=DEFAULT_HOST, help="default: %(default)s")
    parser.add_argument("--port", type=int, default=DEFAULT_PORT, help="default: %(default)s")
    parser.add_argument("--min-score", type=float, help="assign no label below this score")
    parser.add_argument("--label-set", help="serve only this label set")
    options = parser.parse_args()
    try:
        check_server_libraries(_PACKAGE)
        service = load_export_service(file_names.MODEL_PATH, options.min_score, options.label_set)
        run_server(service, options.host, options.port)
    except InputError as error:
        sys.exit(f"Error: {error}")
