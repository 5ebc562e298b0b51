"""Reading the user's TOML files, and writing results without ever damaging an earlier one."""

import os
import sys
from pathlib import Path
from typing import Any, TypeVar

import pydantic

from foothill._errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

STANDARD_OUTPUT = "-"
MAX_TOML_BYTES = 1 << 20

Model = TypeVar("Model", bound=pydantic.BaseModel)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TOML_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_TOML_BYTES:
        raise InputError(f"{path}: a TOML file may have at most 1 MiB")
    try:
        # Windows editors add a byte-order mark, and PowerShell writes UTF-16.
        return tomllib.loads(data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: line {data.count(10, 0, error.start) + 1} is not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def validate(model: type[Model], data: object, where: str) -> Model:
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
            draft.write_bytes(data)
            draft.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{destination}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
