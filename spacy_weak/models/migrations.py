"""Upgrading the saved state of models from earlier versions.

Each function takes the dict of thinc's `Model.to_dict`, whose "nodes", "params", "attrs" and
"shims" are lists with one entry per node, and returns a copy in the current format.
"""

from collections.abc import Iterable
from typing import Any

import srsly
from thinc.api import Model

from ..encoders.transformer import remove_kernel_settings

State = dict[str, Any]

_NGRAM_PARAMS = ("ngram_weights", "ngram_bias")
_NGRAM_ATTRS = ("first", "vocabulary_source")
_SERIALIZED_NONE = srsly.msgpack_dumps(None)


def migrate_cascade(state: State, model: Model) -> State:
    """Upgrade a cascade's format 1 state: split its single thinc node into three.

    Also add an empty early exits attribute if `state` has none.
    """
    return _add_missing_entries(_split_single_node(state, model), attrs=["exits"])


def migrate_word_pieces(state: State, model: Model) -> State:
    """Upgrade a fast model's format 1 state: split its single thinc node into three.

    Also add None for each missing attribute and parameter of the token score table.
    """
    return _add_missing_entries(
        _split_single_node(state, model),
        attrs=["pieces", "weights", "tokenizer", "vocabulary_source"],
        params=["rows", "bias"],
    )


def migrate_tuned_transformer(state: State) -> State:
    """Upgrade a fine-tuned model's saved `state`, and return the copy.

    Set `tuned_source` (the checkpoint's provenance) to None if it is absent, and remove the
    transformer config's settings that select a compute kernel.
    """
    shims = [list(map(_remove_kernels, node_shims)) for node_shims in state["shims"]]
    return _add_missing_entries(state | {"shims": shims}, attrs=["tuned_source"])


def _split_single_node(state: State, model: Model) -> State:
    """Split the one node of format 1 into a root, an n-gram layer and an encoder layer.

    A state that already has several nodes is returned unchanged.

    The state of an EncoderNgrams model also has one node, and gets an empty n-gram layer.

    model (Model): The model to load into, which supplies the names of the nodes.
    """
    if len(state["nodes"]) > 1:
        return state
    (node,) = state["nodes"]
    (params,) = state["params"]
    (attrs,) = state["attrs"]
    (shims,) = state["shims"]
    return {
        "nodes": [
            node | {"index": index, "name": layer.name} for index, layer in enumerate(model.walk())
        ],
        "params": [
            {},
            {name: params.get(name) for name in _NGRAM_PARAMS},
            {name: value for name, value in params.items() if name not in _NGRAM_PARAMS},
        ],
        "attrs": [
            {},
            {name: attrs.get(name, _SERIALIZED_NONE) for name in _NGRAM_ATTRS},
            {name: value for name, value in attrs.items() if name not in _NGRAM_ATTRS},
        ],
        "shims": [[], [], shims],
    }


def _add_missing_entries(
    state: State, *, attrs: Iterable[str], params: Iterable[str] = ()
) -> State:
    """Return a copy of the thinc `state` whose root node has all `attrs` and `params` keys.

    Each missing key is set to None. Existing values are kept.
    """
    root_attrs, *layer_attrs = state["attrs"]
    root_params, *layer_params = state["params"]
    return state | {
        "attrs": [dict.fromkeys(attrs, _SERIALIZED_NONE) | root_attrs, *layer_attrs],
        "params": [dict.fromkeys(params) | root_params, *layer_params],
    }


def _remove_kernels(shim: bytes) -> bytes:
    """Return the serialized transformer `shim` without config keys that select a compute kernel.

    spacy-transformers would load any kernel that a saved config names.
    """
    if b"_implementation" not in shim:
        return shim
    return srsly.msgpack_dumps(remove_kernel_settings(srsly.msgpack_loads(shim)))
