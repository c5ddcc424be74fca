"""Check the Python examples, links and settings tables of the Markdown files.

Every `python` code block of the README and of docs/ is executed, unless the line before it is
`<!-- not run: reason -->`. The blocks of a page share one namespace.

A settings table follows `<!-- settings: Name, ... -->`, and its rows apply to each named class.
A later row overrides an earlier one for the same setting.
"""

import inspect
import json
import re
import shutil
import zipfile
from collections import defaultdict
from configparser import ConfigParser
from itertools import pairwise
from pkgutil import resolve_name
from urllib.parse import unquote, urlsplit

import pytest
import spacy
from markdown_it import MarkdownIt
from support import ROOT, TEXTS

import spacy_weak
from spacy_weak import LLM
from spacy_weak.capabilities import Capabilities, get_capabilities
from spacy_weak.encoders import sentence_encoder
from spacy_weak.pipeline.component import WeakTextCategorizer

PAGES = sorted(
    path.relative_to(ROOT).as_posix()
    for pattern in ("*.md", "docs/*.md", "assets/*.md")
    for path in ROOT.glob(pattern)
)
REQUIRED = inspect.Parameter.empty


def parse_page(path):
    return MarkdownIt("commonmark").enable("table").parse(path.read_text("utf-8"))


def read_examples(page):
    """Return the runnable blocks, padded so that tracebacks have the page's line numbers."""
    return [
        "\n" * (token.map[0] + 1) + token.content
        for previous, token in pairwise(parse_page(ROOT / page))
        if token.type == "fence"
        and token.info == "python"
        and not re.match(r"<!-- not run: .+ -->", previous.content)
    ]


def read_anchors(path):
    """Return the anchors that GitHub generates for the headings."""
    return {
        re.sub(r"[^\w\- ]", "", token.content.lower()).replace(" ", "-")
        for previous, token in pairwise(parse_page(path))
        if previous.type == "heading_open"
    }


def read_relative_links(path):
    urls = [
        urlsplit(child.attrs.get("href") or child.attrs["src"])
        for token in parse_page(path)
        for child in token.children or ()
        if child.type in ("link_open", "image")
    ]
    return [url for url in urls if not url.scheme]


def is_link_valid(page_path, url):
    target = page_path.parent / unquote(url.path) if url.path else page_path
    return target.exists() and (not url.fragment or url.fragment in read_anchors(target))


def read_documented_defaults():
    """Map each name in a `settings` comment of the reference to its settings' defaults."""
    defaults = defaultdict(dict)
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    for names, table in re.findall(r"<!-- settings: (.+) -->\n((?:\|.*\n)+)", reference):
        for row in table.splitlines()[2:]:
            setting, _, default, _ = (cell.strip(" `") for cell in row.strip("|").split("|"))
            for name in names.split(", "):
                defaults[name][setting] = REQUIRED if default == "required" else json.loads(default)
    return defaults


def read_settings_targets():
    """Map each configurable class or function to its import path."""
    setup = ConfigParser()
    setup.read(ROOT / "setup.cfg", encoding="utf-8")
    entry_points = setup["options.entry_points"]
    lines = entry_points["spacy_architectures"] + entry_points["spacy_misc"]
    targets = dict(re.findall(r"spacy-weak\.(\w+)\.v1 = (\S+)", lines))
    # This is the name of WordPieces in pipelines of format 1.
    del targets["Ngrams"]
    return targets


def get_parameter_defaults(function, excluded=()):
    parameters = inspect.signature(function).parameters
    return {name: value.default for name, value in parameters.items() if name not in excluded}


@pytest.fixture
def example_directory(tmp_path, monkeypatch, model_directory, tiny_encoder_path, server):
    """Enter a directory with `assets` and `model`, and replace the encoders, LLM and stdin."""
    shutil.copytree(ROOT / "assets", tmp_path / "assets")
    shutil.copytree(model_directory, tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    for constant in ("ENGLISH_ENCODER", "MULTILINGUAL_ENCODER"):
        monkeypatch.setattr(sentence_encoder, constant, str(tiny_encoder_path))

    def build_mock_llm(model, base_url, **options):
        return LLM(model, server.url, **options)

    monkeypatch.setattr(spacy_weak, "LLM", build_mock_llm)
    monkeypatch.setattr("builtins.input", lambda prompt: "sports")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if read_examples(page)])
def test_python_examples_run(page, example_directory, cli, monkeypatch):
    namespace = {"__name__": "__main__"}
    # The README's examples are complete. Other pages assume a fitted pipeline and a corpus.
    if page != "README.md":
        nlp = spacy.load("model")
        textcat = nlp.get_pipe("weak_textcat")
        namespace |= {"spacy": spacy, "nlp": nlp, "textcat": textcat, "texts": list(TEXTS)}
    if page == "CONTRIBUTING.md":
        # Its example of a built-in method has relative imports.
        namespace["__package__"] = "spacy_weak.methods.papers"
    if page == "docs/standalone.md":
        # The default model's wheel needs ONNX Runtime, which has no build for Python 3.15.
        pytest.importorskip("onnxruntime")
        cli("weak", "export", "model", "standalone", "--name", "ticket_sorter")
        (wheel_path,) = (example_directory / "standalone").glob("*.whl")
        with zipfile.ZipFile(wheel_path) as wheel:
            wheel.extractall("site-packages")
        monkeypatch.syspath_prepend(example_directory / "site-packages")
    for source in read_examples(page):
        exec(compile(source, ROOT / page, "exec"), namespace)


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_resolve(page):
    path = ROOT / page
    assert [url.geturl() for url in read_relative_links(path) if not is_link_valid(path, url)] == []


@pytest.mark.parametrize(("name", "import_path"), read_settings_targets().items())
def test_model_and_method_tables_match_signatures(name, import_path):
    assert read_documented_defaults()[name] == get_parameter_defaults(resolve_name(import_path))


@pytest.mark.parametrize(
    ("name", "function"),
    [
        ("fit", WeakTextCategorizer.fit),
        ("initialize", WeakTextCategorizer.initialize),
        ("LLM", LLM),
        ("describe_labels", spacy_weak.describe_labels),
    ],
)
def test_function_tables_match_signatures(name, function):
    expected = get_parameter_defaults(function, excluded=("self", "get_examples", "nlp"))
    assert read_documented_defaults()[name] == expected


def test_component_table_matches_default_config():
    expected = spacy.blank("en").get_factory_meta("weak_textcat").default_config
    assert read_documented_defaults()["weak_textcat"] == expected


def test_capabilities_table_matches_default_flags():
    assert read_documented_defaults()["Capabilities"] == vars(get_capabilities(Capabilities()))
