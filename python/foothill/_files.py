"""Reading the user's TOML and JSON files, and writing results without ever damaging an earlier one."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import os
import re
import signal
import stat
import sys
from collections.abc import Generator, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar

from foothill import _terminal
from foothill._errors import InputError

if TYPE_CHECKING:
    import pydantic

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

Json = dict[str, Any]

STANDARD_OUTPUT = "-"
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


def _is_stream(destination: str) -> bool:
    """A pipe, a device or an open descriptor, which must be written to and not replaced."""
    if re.fullmatch(r"/dev/(stdout|stderr|fd/\d+)|/proc/self/fd/\d+", destination):
        return True
    return os.path.exists(destination) and not os.path.isfile(destination) and not os.path.isdir(destination)


def is_replaced(destination: str) -> bool:
    """Whether to write there is to replace a file."""
    return destination != STANDARD_OUTPUT and not _is_stream(destination) and os.path.isfile(destination)


@contextlib.contextmanager
def _draft(destination: str) -> Iterator[tuple[BinaryIO, str]]:
    """A new file beside the destination, with its permissions, and the path that it is to replace."""
    if os.path.isdir(destination) or destination.endswith(os.sep):
        raise OSError(errno.EISDIR, "is a folder")
    try:
        mode = stat.S_IMODE(os.stat(destination).st_mode)
    except FileNotFoundError:
        mode = None
    # Renaming would get round the file's own protection, and root would get round os.access.
    if mode is not None and not (mode & 0o222 and os.access(destination, os.W_OK)):
        raise OSError(errno.EACCES, "the file is read-only")
    target = os.path.realpath(destination)
    folder = os.path.dirname(target)
    if not os.path.isdir(folder):
        raise OSError(errno.ENOENT, f"there is no folder {folder}")
    name = os.path.join(folder, f".foothill-{os.urandom(6).hex()}.draft")
    try:
        with open(name, "xb") as file:
            if mode is not None:
                with contextlib.suppress(PermissionError):  # some file systems have no permissions to set
                    os.fchmod(file.fileno(), mode)
            yield file, target
    finally:
        with contextlib.suppress(OSError):
            os.unlink(name)


def check_writable(destination: str, option: str) -> None:
    if not destination or "\0" in destination:
        raise InputError(f"{option} {destination!r}: that is not a file's name")
    if destination == STANDARD_OUTPUT or _is_stream(destination):
        return
    try:
        with _draft(destination) as (file, _):
            file.write(b"\0")  # an empty file fits even on a full disk
    except OSError as error:
        raise InputError(f"{option} {destination}: {error.strerror}") from None


def check_apart(outputs: Mapping[str, str], inputs: Mapping[str, str]) -> None:
    """Checks destinations, given by option. None may be another, or one of `inputs`, which say what each path is."""
    taken = {os.path.realpath(path): what for path, what in inputs.items()}
    for option, destination in outputs.items():
        check_writable(destination, option)
        owner = taken.setdefault(os.path.realpath(destination), option)
        if owner != option and destination != os.devnull:
            raise InputError(f"{option} {destination}: that is also {owner}")


def check_folder(folder: str, option: str) -> None:
    """Checks that a folder can be written to, or else made."""
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        raise InputError(f"{option} {folder}: {nearest} is not a folder")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{option} {folder}: the folder {nearest} is not writable")


def make_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None


@contextlib.contextmanager
def locked(folder: str | Path) -> Iterator[None]:
    """Against other processes that change what is in it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems lock no folder
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def changing(folder: str) -> Iterator[None]:
    """Makes the folder and locks it. If it is new and the change fails, it goes again."""
    is_new = not os.path.exists(folder)
    make_folder(folder)
    with locked(folder):
        try:
            make_folder(folder)  # another process may have removed it meanwhile
            yield
        except BaseException:
            if is_new and not os.listdir(folder):
                os.rmdir(folder)
            raise


def replace_together(texts: Mapping[str, str]) -> None:
    """Either all of the files are written, or none is."""
    with contextlib.ExitStack() as stack:
        moves = []
        try:
            for destination, text in texts.items():
                file, target = stack.enter_context(_draft(destination))
                file.write(text.encode(errors="backslashreplace"))
                file.flush()
                os.fsync(file.fileno())
                moves.append((file.name, target))
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
            try:
                for draft, target in moves:
                    os.replace(draft, target)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        except OSError as error:
            with contextlib.suppress(OSError):  # to close a draft is to try its write again
                stack.close()
            raise InputError(f"{destination}: {error.strerror}") from None


def write_text(destination: str, text: str) -> None:
    try:
        if destination == STANDARD_OUTPUT:
            _terminal.write(text, sys.stdout)
        elif _is_stream(destination):
            with open(destination, "ab") as stream:
                stream.write(text.encode(errors="backslashreplace"))
        else:
            replace_together({destination: text})
    except OSError as error:
        raise InputError(f"{destination}: {error.strerror}") from None
