"""Extraction of the visible text from HTML, including prose that is only partly HTML.

Exports often join unescaped user text with `<br>`. An HTML parser reads every `<` before a letter
as a tag, so literal brackets are identified and escaped before parsing.
"""

import re
from itertools import pairwise

from selectolax.lexbor import LexborHTMLParser

# The parser's time per tag is proportional to the depth, so deeper tags are flattened.
MAX_DEPTH = 256
SPACES = re.compile(r"[^\S\n]+")

# Plain text has angle brackets too, as in List<int> and <name@example.com>, but no such tags.
_MARKUP = re.compile(
    r"</(?:a|b|body|div|em|font|h\d|html|i|li|p|span|strong|style|table|td|u)>|<br ?/?>|<p>", re.I
)
_HIDDEN_TAGS = ["head", "script", "style", "template"]
_BLOCK_NAMES = (
    "address article aside blockquote br button caption center dd details div dl dt fieldset "
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main nav ol option p pre "
    "section summary table td textarea th tr ul"
)
_BLOCK_TAGS = frozenset(_BLOCK_NAMES.split())
# These need no end tag, so they do not add to the depth.
_SELF_CLOSING = re.compile("area|base|br|col|hr|img|input|li|link|meta|p|t[dhr]|wbr")
# Any other start tag with neither attributes nor an end tag is a word, as in "the <label> tag".
_ALWAYS_MARKUP = re.compile(
    "[biup]|body|br|d[dt]|div|em|font|head|hr|html|li|span|strong|t[dhr]|tbody|thead|[ou]l|wbr"
)

_NAME = r"[a-z][\w:-]*+"
_QUOTED_VALUE = r"""=\s*+(?:"[^"]*+"|'[^']*+')"""
_BOOLEAN_ATTRIBUTE = (
    r"(?:allowfullscreen|alt|async|border|checked|class|controls|defer|disabled|download|hidden|"
    r"itemscope|multiple|noshade|nowrap|open|readonly|required|selected|style|data-[\w-]++)\b"
)
# "a<b and c>d" has no attributes: bare words count only after a quoted value.
_ATTRIBUTES = (
    rf"""(?:\s++(?:{_NAME}=[^\s<>"']++|{_BOOLEAN_ATTRIBUTE}(?!\s*=))){{0,50}}+"""
    rf"""(?:\s++{_NAME}\s*+{_QUOTED_VALUE}(?:{_QUOTED_VALUE}|[^<>=]++|=(?!\s*["'])){{0,200}}+)?"""
)
_TAG_BODY = rf"(/?)({_NAME}){_ATTRIBUTES}\s*+/?>"
_DECLARATION_BODY = r"(?:!doctype|!\[if|!\[endif|\?xml)[^<>]*+>"
_TAG = re.compile(f"<{_TAG_BODY}", re.I)
_LITERAL_BRACKET = re.compile(f"<(?!{_TAG_BODY}|{_DECLARATION_BODY}|!--)", re.I)
_BARE_START_TAG = re.compile(f"<({_NAME})>", re.I)
_END_TAG = re.compile(f"</({_NAME})", re.I)
# Without an end tag, each of these would consume the rest of the text.
_CONTAINER_TAG = re.compile(
    r"<(/?)(frameset|iframe|noembed|noframes|plaintext|script|style|template|textarea|title|xmp)"
    r"(?=[\s/>])",
    re.I,
)
_NON_TEXT = re.compile(
    rf"<!--.*?-->|<(?P<name>script|style|title)[\s>].*?</(?P=name)\s*>|<{_TAG_BODY}|"
    f"<{_DECLARATION_BODY}",
    re.I | re.S,
)
# The parser would decode the start of "&copy=1" and "&notes".
_LITERAL_AMPERSAND = re.compile(r"&(?!#\w|\w++;|nbsp)")
_DISPLAY_NONE = re.compile(r"(?:^|;)\s*display\s*:\s*none\b", re.I)
_LINE_BREAKS = re.compile(r" ?\n\s*")
# Stands for a literal "<". It is one character, so offsets are preserved.
_PLACEHOLDER = "\0"


def has_markup(text: str) -> bool:
    """Return whether `text` contains a common HTML tag, such as `</div>`, `<br>` or `<p>`."""
    return "<" in text and bool(_MARKUP.search(text))


def extract_visible_text(text: str) -> str:
    """Return the visible text of the HTML `text`, with one line per block element."""
    source = _LITERAL_AMPERSAND.sub("&amp;", _flatten_deep_tags(_mask_literal_brackets(text)))
    page = LexborHTMLParser(source.replace(_PLACEHOLDER, "&lt;"))
    page.strip_tags(_HIDDEN_TAGS)
    lowercase_text = text.lower()
    if "none" in lowercase_text or "hidden" in lowercase_text:
        # In reverse document order, descendants are removed before their ancestors.
        for node in reversed(page.css("body [style*=none i], body [hidden]")):
            if "hidden" in node.attrs or _DISPLAY_NONE.search(node.attrs.get("style") or ""):
                node.decompose()
    for node in page.css("*"):
        if node.tag in _BLOCK_TAGS:
            node.insert_before("\n")
            node.insert_after("\n")
    return _LINE_BREAKS.sub("\n", SPACES.sub(" ", page.text())).strip()


def blank_markup(text: str) -> str:
    """Replace tags, comments, scripts and styles with spaces, preserving character offsets.

    Return `text` unchanged if `has_markup(text)` is false.
    """
    if not has_markup(text):
        return text
    blanked = _NON_TEXT.sub(lambda match: " " * len(match[0]), _mask_literal_brackets(text))
    return blanked.replace(_PLACEHOLDER, "<")


def _mask_literal_brackets(text: str) -> str:
    """Replace each "<" that starts no HTML markup with a NUL character, to keep it as text."""
    text = _LITERAL_BRACKET.sub(_PLACEHOLDER, text.replace(_PLACEHOLDER, " "))
    head, comment_end, tail = text.rpartition("-->")
    text = head + comment_end + tail.replace("<!--", f"{_PLACEHOLDER}!--")
    closed_names = set(map(str.lower, _END_TAG.findall(text)))
    literal_names = {
        name
        for name in set(_BARE_START_TAG.findall(text))
        if name.lower() not in closed_names and not _ALWAYS_MARKUP.fullmatch(name.lower())
    }
    offsets = _find_unclosed_containers(text)
    if literal_names:
        offsets |= {
            tag.start() for tag in _BARE_START_TAG.finditer(text) if tag[1] in literal_names
        }
    bounds = pairwise([-1, *sorted(offsets), len(text)])
    return _PLACEHOLDER.join(text[start + 1 : end] for start, end in bounds)


def _find_unclosed_containers(text: str) -> set[int]:
    """Return the offsets of start tags such as `<script>` or `<title>` that have no end tag.

    Only the HTML elements that would then consume the rest of the text are considered.
    """
    unclosed_offsets: set[int] = set()
    last_offsets: dict[str, int] = {}
    for tag in _CONTAINER_TAG.finditer(text):
        if tag[1]:
            unclosed_offsets.discard(last_offsets.pop(tag[2].lower(), -1))
        else:
            last_offsets[tag[2].lower()] = tag.start()
            unclosed_offsets.add(tag.start())
    return unclosed_offsets


def _flatten_deep_tags(text: str) -> str:
    """Replace each HTML tag that is nested more than 256 levels deep with a space."""
    if text.count("<") <= MAX_DEPTH:
        return text
    open_names: list[str] = []

    def replace_tag(tag: re.Match[str]) -> str:
        """Update the stack of open tags. Return a space beyond `MAX_DEPTH`, else the tag."""
        is_end_tag, name = tag[1], tag[2].lower()
        depth = len(open_names)
        if _SELF_CLOSING.fullmatch(name) or _CONTAINER_TAG.match(tag[0]):
            return tag[0]
        if not is_end_tag:
            open_names.append(name)
        # The parser may ignore a misnested end tag, so only the innermost element is closed.
        elif open_names[-1:] == [name]:
            open_names.pop()
        return " " if max(depth, len(open_names)) > MAX_DEPTH else tag[0]

    return _TAG.sub(replace_tag, text)
