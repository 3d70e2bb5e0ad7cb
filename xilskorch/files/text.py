"""Files as text, and names as people mean them."""

import gzip
import unicodedata
import zlib
from contextlib import suppress
from pathlib import Path

UTF_8 = "utf-8"
_REMEDY = "Set encoding: cp1252 for Excel's plain CSV, or encoding: utf-16 for its Unicode text."


def read_bytes(path: Path) -> bytes:
    try:
        return gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
    except gzip.BadGzipFile, EOFError, zlib.error:
        raise ValueError(f"{path} is no whole gzip file. Compress or download it again.") from None
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def read_text(path: Path, encoding: str = UTF_8) -> str:
    """With any line ends as "\\n", and without a byte order mark."""
    contents = read_bytes(path)
    if encoding != UTF_8:
        _refuse_utf_8(contents, path, encoding)
    try:
        text = contents.decode(encoding)
    except UnicodeError:
        text = None
    if text is None or text.count("\0") > len(text) / 10:  # UTF-16 without its mark
        raise ValueError(f"{path} is not text in {encoding.upper()}. {_REMEDY}")
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise ValueError(f"{path}, line {line}: There is a NUL character, which no text holds. Delete it.")
    return with_plain_line_ends(text.removeprefix("\ufeff"))


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def plain(name: str) -> str:
    """A name without its case, spacing, full stop and form of Unicode."""
    return " ".join(unicodedata.normalize("NFKC", name).replace("_", " ").casefold().split()).removesuffix(".")


def _refuse_utf_8(contents: bytes, path: Path, encoding: str) -> None:
    """Most encodings take any bytes, and would garble a file in UTF-8 without a word."""
    with suppress(UnicodeDecodeError):
        as_utf_8 = contents.decode("utf-8-sig")
        if "\0" not in as_utf_8 and as_utf_8 != contents.decode(encoding, "replace").removeprefix("\ufeff"):
            raise ValueError(f"{path} is text in UTF-8, not in {encoding.upper()}. Set encoding: utf-8.")
