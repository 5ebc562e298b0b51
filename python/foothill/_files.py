"""Reading the user's TOML and JSON files, and writing results without ever damaging an earlier one."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from foothill._errors import InputError

if TYPE_CHECKING:
    import pydantic

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

STANDARD_OUTPUT = "-"
LFS_POINTER = "version https://git-lfs"
MAX_TOML_BYTES = 1 << 20

Model = TypeVar("Model", bound="pydantic.BaseModel")


def encoding_of(start: bytes) -> str:
    """Windows editors add a byte-order mark, and PowerShell writes UTF-16."""
    return "utf-16" if start[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"


def too_large(path: str | Path, limit_bytes: int) -> InputError:
    return InputError(f"{path}: a file of this kind may have at most {limit_bytes >> 20:,} MiB")


def read_text(path: str | Path, limit_bytes: int) -> str:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limit_bytes or len(data := file.read(limit_bytes + 1)) > limit_bytes:
                raise too_large(path, limit_bytes)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    try:
        text = data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: line {data.count(10, 0, error.start) + 1} is not UTF-8 text") from None
    if text.startswith(LFS_POINTER):
        raise InputError(f"{path}: line 1: this is a Git LFS pointer, not the data; run `git lfs pull`")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def read_json(path: str | Path, limit_bytes: int) -> Any:
    text = read_text(path, limit_bytes)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{path}: line {error.lineno}: not JSON: {error.msg}") from None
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


def _is_special(path: Path) -> bool:
    """A pipe or a device, such as /dev/null, which must be written to and not replaced."""
    return path.exists() and not path.is_file() and not path.is_dir()


def check_writable(destination: str, option: str) -> None:
    path = Path(destination)
    if destination == STANDARD_OUTPUT or _is_special(path):
        return
    folder = path.resolve().parent
    if path.is_dir():
        raise InputError(f"{option} {destination}: is a folder")
    if not folder.is_dir():
        raise InputError(f"{option} {destination}: there is no folder {folder}")
    if not os.access(folder, os.W_OK):
        raise InputError(f"{option} {destination}: the folder {folder} is not writable")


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


def write_text(destination: str, text: str) -> None:
    if destination == STANDARD_OUTPUT:
        sys.stdout.write(text)
        sys.stdout.flush()
        return
    data = text.encode(errors="backslashreplace")
    path = Path(destination)
    draft = path.resolve().with_name(f".foothill-{os.getpid()}.draft")
    try:
        if _is_special(path):
            path.write_bytes(data)
        else:
            with draft.open("wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{destination}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
