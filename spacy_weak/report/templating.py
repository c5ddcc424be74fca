"""The Jinja environment of the report and of explanations."""

import re
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from ..utils.formatting import escape_control_characters, format_count, truncate_text

# A command or setting between backticks in a message. A label's name may contain backticks too.
_CODE_SPAN = re.compile(r"`(weak [\w -]+|share|report\.\w+)`")


def render_template(template_name: str, **values: Any) -> str:
    """Render a file of `templates/`, escaping `values` as HTML."""
    return _get_environment().get_template(template_name).render(values)


@cache
def _get_environment() -> Environment:
    """Return the Jinja environment that loads the package's HTML templates."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        truncate_text=truncate_text,
        format_count=format_count,
        escape_control_characters=escape_control_characters,
        split_code=_CODE_SPAN.split,
        percent="{:.1%}".format,
    )
    return environment
