"""The `python -m spacy weak` command group.

Every spaCy command imports this module. The command modules therefore import the rest of the
package inside their functions.
"""

import typer
from spacy.cli._util import app as spacy_app

from .audit import audit
from .cache import cache
from .common.windows_arguments import ProjectStep
from .compare import compare
from .count import count
from .describe import describe
from .discover import discover
from .evaluate import evaluate
from .explain import explain
from .export import export
from .init import init
from .predict import predict
from .prepare import prepare
from .review import review
from .serve import serve
from .teach import teach
from .train import train

app = typer.Typer(
    name="weak",
    help="Build a text classifier from category names and unlabelled text.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
spacy_app.add_typer(app)

_ALLOW_CONFIG_OVERRIDES = {"allow_extra_args": True, "ignore_unknown_options": True}

app.command(cls=ProjectStep, context_settings=_ALLOW_CONFIG_OVERRIDES)(train)
app.command(context_settings=_ALLOW_CONFIG_OVERRIDES)(teach)
app.command()(discover)
app.command()(describe)
app.command()(predict)
app.command()(serve)
app.command()(count)
app.command()(explain)
app.command(cls=ProjectStep)(review)
app.command(context_settings=_ALLOW_CONFIG_OVERRIDES)(audit)
app.command(cls=ProjectStep)(evaluate)
app.command(context_settings=_ALLOW_CONFIG_OVERRIDES)(compare)
app.command()(init)
app.command(cls=ProjectStep)(prepare)
app.command(cls=ProjectStep)(export)
app.command()(cache)
