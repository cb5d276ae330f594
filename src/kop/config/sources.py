"""Where settings come from. Each source yields text, with the place to name in an error."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kop.config.spelling import same_setting
from kop.errors import ConfigError

_ENVIRONMENT_PREFIX = "KOP_"
_MAX_FILE_BYTES = 1 << 20
_LINE = re.compile(r"""["']?(?P<key>\w[\w.-]*)["']?\s*(?:[=:](?P<value>.*))?""", re.ASCII)
_QUOTES = {'"': '"', "'": "'", "\u201c": "\u201d", "\u2018": "\u2019"}
_COMMENT = re.compile(r"\s(#|;\s).*")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|([\\:=#! ]))")


class Assignment(NamedTuple):
    key: str
    text: str
    origin: str
    ambient: bool = False
    """Whether it may have been meant for another program, so that an unknown key is no mistake."""


def from_pairs(pairs: Mapping[str, str], origin: str) -> list[Assignment]:
    return [Assignment(key.strip(), _unquote(text.strip()), origin) for key, text in pairs.items()]


def from_environment(environ: Mapping[str, str]) -> list[Assignment]:
    """Takes both KOP_dataDirectory and KOP_DATA_DIRECTORY. The exact spelling wins, as it sorts last."""
    found = []
    for name in sorted(environ):
        if name.startswith(_ENVIRONMENT_PREFIX):
            key = name.removeprefix(_ENVIRONMENT_PREFIX)
            text = _unquote(environ[name].strip())
            found.append(Assignment(same_setting(key) or key, text, f"${name}", ambient=True))
    return found


def from_file(path: str | os.PathLike[str]) -> list[Assignment]:
    """Reads a Java properties file, and forgives the quotes and trailing comments that people add to one."""
    found = []
    for number, line in _logical_lines(_read_text(path)):
        origin = f"{os.fspath(path)}:{number}"
        match = _LINE.fullmatch(line)
        # The line is not quoted back, since it may hold a password.
        if match is None:
            raise ConfigError(f"{origin}: this line is neither key=value nor a # comment.")
        key, value = match["key"], match["value"]
        if value is None and same_setting(key):
            raise ConfigError(f"{origin}: {key} has no value; write {key}=value.")
        text = _file_value(value or "")
        if "\ufffd" in (meant := _unescaped(_unquote(text))):
            raise ConfigError(f"{origin}: the value of {key} is not UTF-8; save the file as UTF-8.")
        if text[:1] in _QUOTES and _unquote(text) == text and same_setting(key):
            raise ConfigError(f"{origin}: the value of {key} opens a quote that does not end with it.")
        found.append(Assignment(key, meant, origin))
    return found


def _read_text(path: str | os.PathLike[str]) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {os.fspath(path)!r}: {error.strerror}.") from None
    if len(data) > _MAX_FILE_BYTES:
        raise ConfigError(f"{os.fspath(path)!r} is over 1 MiB, which is too large for a config file.")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A comment in another encoding does no harm, so undecodable bytes are judged line by line.
    return data.decode("utf-16" if utf16 else "utf-8", errors="replace")


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yields lines with their numbers, without blanks and comments, joining those that end in a backslash."""
    # A byte-order mark may also sit in the middle, where two files were joined.
    lines = re.split(r"\r\n?|\n", text.replace("\ufeff", "").replace("\xa0", " "))
    numbered = enumerate((line.strip() for line in lines), start=1)
    for number, line in numbered:
        if line and line[0] not in "#!;":
            while (len(line) - len(line.rstrip("\\"))) % 2:
                line = line[:-1] + next(numbered, (0, ""))[1]
            yield number, line


def _file_value(value: str) -> str:
    """Drops a trailing comment. Inside quotes, # is text."""
    start = len(value) - len(value.lstrip())
    closer = _QUOTES.get(value[start : start + 1])
    quoted = value.find(closer, start + 1) + 1 if closer else 0
    return (value[:quoted] + _COMMENT.sub("", value[quoted:])).strip()


def _unquote(text: str) -> str:
    if len(text) >= 2 and _QUOTES.get(text[0]) == text[-1]:
        return text[1:-1].strip()
    return text


def _unescaped(text: str) -> str:
    """Java's escapes are UTF-16, so two may make one character. Half of such a pair becomes U+FFFD."""
    units = _ESCAPE.sub(lambda match: match[2] or chr(int(match[1], 16)), text)
    return units.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
