"""A standalone wheel's entry points. Registry names include its name, so that wheels coexist."""

from typing import Any

import srsly
from spacy.language import Language
from spacy.util import dict_to_dot, dot_to_dict, load_model_from_config, registry
from thinc.api import Config

from ...text.tokenizer import make_quick_tokenizer
from . import file_names
from .settings import read_component_configs, read_settings

_PACKAGE = __name__.partition(".")[0]

registry.tokenizers.register(f"{_PACKAGE}.QuickTokenizer.v1", func=make_quick_tokenizer)


@Language.factory(
    f"{_PACKAGE}_textcat",
    assigns=["doc.cats"],
    default_config={"min_score": 0.0, "label_prefix": "", "spans_key": None, "set_index": 0},
)
def make_textcat(
    nlp: Language,
    name: str,
    min_score: float,
    label_prefix: str,
    spans_key: str | None,
    set_index: int,
) -> Any:
    """Create the component. Its imports are deferred: every `spacy.blank` loads this module."""
    from ..doc_annotation import check_cats_keys
    from .component import StandaloneTextCategorizer

    textcat = StandaloneTextCategorizer(name, min_score, label_prefix, spans_key, set_index)
    check_cats_keys(nlp, name, textcat)
    return textcat


def load(config: dict[str, Any] | None = None, **load_options: Any) -> Language:
    """Load the wheel's pipeline. The arguments are those of `spacy.load`."""
    configs = read_component_configs(file_names.MODEL_PATH)
    defaults = dict_to_dot(
        {
            "nlp": {"lang": read_settings(file_names.MODEL_PATH)["lang"], "pipeline": [*configs]},
            "components": {
                name: {"factory": f"{_PACKAGE}_textcat", **arguments}
                for name, arguments in configs.items()
            },
        }
    )
    merged = dot_to_dict(defaults | dict_to_dot(config or {}))
    merged["nlp"]["tokenizer"] = {"@tokenizers": f"{_PACKAGE}.QuickTokenizer.v1"}
    meta = srsly.read_json(file_names.MODEL_PATH / file_names.META)
    return load_model_from_config(Config(merged), meta=meta, auto_fill=True, **load_options)
