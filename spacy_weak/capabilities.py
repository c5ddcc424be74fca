"""Flags that declare which inputs a method or a model supports."""


class Capabilities:
    """The default flags. A subclass overrides them, and a function sets them as attributes."""

    # Whether a method requires a corpus. One that generates its training texts does not.
    needs_corpus = True
    # Whether a method uses `task.meta`. Otherwise a fit with metadata warns.
    reads_metadata = False
    # Whether a method receives the whole taxonomy. Otherwise it receives only the leaf labels.
    reads_taxonomy = False
    # Whether a method accepts pairs of texts, and whether a model expects them.
    reads_pairs = False
    # Whether a method queries an oracle. Otherwise a fit with an oracle is rejected.
    asks_oracle = False
    # Whether a model can predict from strings, without Docs.
    reads_strings = False


def get_capabilities(method: object) -> Capabilities:
    """Read the `Capabilities` attributes of a training method or model, or their defaults."""
    capabilities = Capabilities()
    for flag, default in vars(Capabilities).items():
        if isinstance(default, bool):
            setattr(capabilities, flag, bool(getattr(method, flag, default)))
    return capabilities
