"""The names in an export's model directory. docs/standalone.md describes the files."""

from pathlib import Path

FORMAT_VERSION = 1
MODEL_DIRECTORY = "model"
SETTINGS = "settings.json"
META = "meta.json"
TOKENIZER = "tokenizer.json"
WEIGHTS = "weights.safetensors"
GRAPH = "encoder-{}.onnx"
SET_PREFIX = "set-{}-"

# The values of `kind` in settings.json.
ENCODER_KIND = "encoder"
TABLE_KIND = "table"

# The model directory of the installed wheel that holds this module.
MODEL_PATH = Path(__file__).parents[2] / MODEL_DIRECTORY


def add_set_prefix(file_name: str, set_index: int) -> str:
    """Return the name of a file of the label set at `set_index`. The first set has no prefix."""
    return SET_PREFIX.format(set_index + 1) + file_name if set_index else file_name
