"""Reading the settings of an export's label sets."""

from pathlib import Path
from typing import Any

import srsly

from . import file_names

# The name of the component in an export of one label set.
DEFAULT_COMPONENT_NAME = "weak_textcat"


def read_settings(directory: Path, set_index: int = 0) -> dict[str, Any]:
    """Return the settings of the label set at `set_index`, in the model directory `directory`."""
    path = directory / file_names.add_set_prefix(file_names.SETTINGS, set_index)
    return dict(srsly.read_json(path))


def read_component_configs(directory: Path) -> dict[str, dict[str, Any]]:
    """Map the name of each label set's component to the arguments of its factory."""
    configs = {}
    names = read_settings(directory).get("components", [DEFAULT_COMPONENT_NAME])
    for set_index, name in enumerate(names):
        settings = read_settings(directory, set_index)
        configs[name] = {
            "min_score": settings["min_score"],
            "label_prefix": settings.get("label_prefix", ""),
            "spans_key": settings.get("spans_key"),
            "set_index": set_index,
        }
    return configs
