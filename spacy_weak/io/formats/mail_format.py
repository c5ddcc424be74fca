"""Reading of mail from mbox and `.eml` files."""

import mailbox
import quopri
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from email import message_from_bytes, policy
from email.headerregistry import HeaderRegistry, UnstructuredHeader
from email.message import Message
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, cast

from ...errors import InputError
from ...text.markup import extract_visible_text
from ..byte_source import ByteSource
from ..columns import Column, ParsedTable, Row

MAIL_FORMATS = (".mbox", ".eml")
_COLUMNS = ("subject", "from", "date", "text")
_HEADER_BLOCK = re.compile(
    rb"(?:[!-9;-~]+:.*\n(?:[ \t].*\n)*+)*?(?:from|subject|date|to|received|content-type):", re.I
)
_ESCAPED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)
# RFC 2045 lets mail servers pad a soft line break, which `email` then fails to decode.
_PADDED_SOFT_BREAK = re.compile(rb"=[ \t]+(?=\r?\n)")
_LINE_END = re.compile(r"\r\n?")
# Mail clients declare the first character set and write its superset.
_SUPERSETS = {
    "us-ascii": "utf-8",
    "iso-8859-1": "cp1252",
    "gb2312": "gb18030",
    "shift_jis": "cp932",
    "euc-kr": "cp949",
    "ks_c_5601-1987": "cp949",
    "windows-874": "cp874",
    "iso-8859-8-i": "iso-8859-8",
}
# The structured parsers raise on, or drop, malformed addresses and dates.
_HEADER_TYPES = HeaderRegistry()
_HEADER_TYPES.map_to_type("from", cast(Any, UnstructuredHeader))
_HEADER_TYPES.map_to_type("date", cast(Any, UnstructuredHeader))
_POLICY = policy.default.clone(header_factory=_HEADER_TYPES)


def is_mbox_start(data: bytes) -> bool:
    """Return whether `data` starts with an mbox separator line and a mail header."""
    return data.startswith(b"From ") and bool(_HEADER_BLOCK.match(data.partition(b"\n")[2]))


def read_mail(source: ByteSource, file_format: str) -> ParsedTable:
    """Read one row per message, with the columns subject, from, date and text."""
    source.location_unit = "message"
    return list(map(Column, _COLUMNS)), enumerate(read_mail_rows(source, file_format), 1)


def read_mail_rows(source: ByteSource, file_format: str) -> Iterator[Row]:
    """Yield one row per message. `file_format` is one of `MAIL_FORMATS`."""
    with source.wrap_read_errors("mail in mbox or .eml format"):
        messages = _split_mbox(source) if file_format == ".mbox" else [_read_eml(source)]
        for data in messages:
            message = message_from_bytes(data, policy=_POLICY)
            yield {
                "subject": str(message.get("subject", "")).strip(),
                "from": str(message.get("from", "")).strip(),
                "date": _format_date(str(message.get("date", "")).strip()),
                "text": _extract_text(message, source),
            }


def _read_eml(source: ByteSource) -> bytes:
    """Return the bytes of an .eml file. Raise `InputError` unless it starts with a mail header."""
    with source.open() as file:
        data = file.read().removeprefix(b"\xef\xbb\xbf").lstrip()
    if not _HEADER_BLOCK.match(data) and not is_mbox_start(data):
        raise InputError(
            f"Expected a mail header such as 'From:' at the start of {source.name}, but got "
            f"{data[:40]!r}. Export the message as .eml again, or save plain text as .txt."
        )
    return data


def _split_mbox(source: ByteSource) -> Iterator[bytes]:
    """Yield the raw bytes of each message in an mbox file."""
    start = source.read_prefix(2**16).lstrip()
    if start and not is_mbox_start(start):
        raise InputError(
            f"Expected a 'From ' line and mail headers at the start of {source.name}, but got "
            f"{start[:40]!r}. Export it as mbox again, or pass --format eml for a single message."
        )
    with ExitStack() as stack:
        path = source.path
        if source.is_piped or source.is_compressed:
            # `mailbox` reads only an uncompressed file with a path.
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()), "mbox")
            with source.open() as file, path.open("wb") as copy:
                shutil.copyfileobj(file, copy)
        mbox = stack.enter_context(closing(mailbox.mbox(path, create=False)))
        chunks: list[bytes] = []
        for key in mbox.iterkeys():
            # `mailbox` also splits at a body line that starts with an unescaped "From ".
            chunk = mbox.get_bytes(key, from_=True)
            if chunks and is_mbox_start(chunk):
                yield b"\n".join(chunks)
                chunks = []
            chunks.append(_ESCAPED_FROM.sub(rb"\1", chunk))
        if chunks:
            yield b"\n".join(chunks)


def _format_date(header: str) -> str:
    """Return the date in ISO 8601 format, or `header` itself if it is not a valid date."""
    try:
        return parsedate_to_datetime(header).isoformat(" ")
    except ValueError, OverflowError:
        return header


def _extract_text(part: Message, source: ByteSource) -> str:
    """Return the inline body text of a MIME part, preferring a non-blank plain-text alternative."""
    if part.get_content_disposition() == "attachment":
        return ""
    if part.is_multipart():
        children = cast(list[Message], part.get_payload())
        if part.get_content_subtype() != "alternative":
            return "\n".join(filter(None, (_extract_text(child, source) for child in children)))
        children = sorted(children, key=lambda child: child.get_content_type() != "text/plain")
        return next(filter(None, (_extract_text(child, source) for child in children)), "")
    # A multipart whose boundary is missing has its body as one unparsed payload.
    is_unparsed = part.get_content_maintype() == "multipart"
    if part.get_content_type() not in ("text/plain", "text/html") and not is_unparsed:
        return ""
    text = _LINE_END.sub("\n", _decode_payload(part, source))
    if part.get_content_subtype() == "html":
        return extract_visible_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        # RFC 3676: a trailing space marks a line break that the mail client inserted.
        joiner = "" if str(part.get_param("delsp")).lower() == "yes" else " "
        text = re.sub(r"(?<!\n--) \n(?=[^>\n])", joiner, text)
    return text.strip()


def _decode_payload(part: Message, source: ByteSource) -> str:
    """Decode a MIME part with its declared character set, UTF-8 or `source.encoding`."""
    if str(part.get("content-transfer-encoding")).strip().lower() == "quoted-printable":
        del part["content-transfer-encoding"]
        encoded = cast(bytes, part.get_payload(decode=True))
        payload = quopri.decodestring(_PADDED_SOFT_BREAK.sub(b"=", encoded))
    else:
        payload = cast(bytes, part.get_payload(decode=True))
    declared = part.get_content_charset("us-ascii")
    charset = _SUPERSETS.get(declared, declared)
    for encoding in filter(None, (charset, "utf-8", source.encoding)):
        with suppress(LookupError, ValueError):
            return payload.decode(encoding)
    warnings.warn(
        f"A message in {source.name} is not valid in its character set, {declared!r}, so some "
        "characters were replaced. Name the correct one with --encoding, such as cp1252.",
        stacklevel=2,
    )
    try:
        return payload.decode(charset, "replace")
    except LookupError, ValueError:
        return payload.decode("utf-8", "replace")
