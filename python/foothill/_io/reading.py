"""Reading the user's text, TOML and JSON files."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from foothill._io.errors import InputError

if TYPE_CHECKING:
    import pydantic

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Json = dict[str, Any]

MAX_TOML_BYTES = 1 << 20

_LFS_POINTER = "version https://git-lfs"
_CHUNK_BYTES = 1 << 16
# To explain a file that is no text, by its first bytes.
_BINARY_KINDS = {
    **dict.fromkeys(
        (b"\x1f\x8b", b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh"),
        "it is compressed; unpack it, or give it through a pipe, as in <(zcat FILE)",
    ),
    **dict.fromkeys((b"PK\3\4", b"\xd0\xcf\x11\xe0"), "it is a workbook or an archive; save the table as CSV"),
    **dict.fromkeys((b"PAR1", b"SQLite", b"ARROW1"), "it is a database or a binary table; export the table as CSV"),
}

Model = TypeVar("Model", bound="pydantic.BaseModel")


def too_large(path: str | Path, limit_bytes: int) -> InputError:
    return InputError(f"{path}: a file of this kind may have at most {limit_bytes >> 20:,} MiB")


def _not_text(path: str | Path, start: bytes, line: int) -> InputError:
    advice = next((advice for magic, advice in _BINARY_KINDS.items() if start.startswith(magic)), None)
    return InputError(f"{path}: {advice or f'line {line} is not UTF-8 text; save the file as UTF-8'}")


def text_in(path: str | Path, limit_bytes: int) -> Generator[str, None, None]:
    """Piece by piece. It is UTF-8, unless a byte-order mark says UTF-16."""
    import webencodings

    start, line = b"", 1

    def chunks(file: BinaryIO) -> Iterator[bytes]:
        nonlocal start
        size = 0
        while chunk := file.read(_CHUNK_BYTES):
            start, size = start or chunk, size + len(chunk)
            if max(size, os.fstat(file.fileno()).st_size) > limit_bytes:
                raise too_large(path, limit_bytes)
            yield chunk

    try:
        with open(path, "rb") as file:
            for text in webencodings.iter_decode(chunks(file), "utf-8", errors="strict")[0]:
                if line == 1 and text.startswith(_LFS_POINTER):
                    raise InputError(f"{path}: line 1: this is a Git LFS pointer, not the data; run `git lfs pull`")
                if "\0" in text:
                    raise _not_text(path, start, line + text.count("\n", 0, text.index("\0")))
                line += text.count("\n")
                yield text
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise _not_text(path, start, line + error.object.count(b"\n", 0, error.start)) from None


def read_text(path: str | Path, limit_bytes: int) -> str:
    return "".join(text_in(path, limit_bytes))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def read_json(path: str | Path, limit_bytes: int) -> Any:
    return parse_json(read_text(path, limit_bytes), path)


def parse_json(text: str, path: str | Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        is_remark = text.startswith(("#", "//", "/*", "```"), error.pos)
        problem = "it cannot hold a comment or a fence" if is_remark else error.msg
        raise InputError(f"{path}: line {error.lineno}: not JSON: {problem}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{path}: not JSON that can be read: it is nested too deep, or a number is too long") from None


def check_format(path: str | Path, document: object, known: int, what: str) -> None:
    """Refuses a stored document that is not of a format up to `known`."""
    version = document.get("format") if isinstance(document, dict) else None
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: not {what}: it has no format number")
    if version > known:
        raise InputError(f"{path}: format {version} is from a newer foothill; this one reads up to format {known}")


def validate(model: type[Model], data: object, where: str) -> Model:
    import pydantic  # slow to import

    try:
        return model.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part + 1) if isinstance(part, int) else part for part in first["loc"])
        problem = "unknown key" if first["type"] == "extra_forbidden" else first["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [where, key, problem]))) from None
