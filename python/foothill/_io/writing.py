"""Writing results without ever damaging an earlier one."""

import contextlib
import errno
import fcntl
import os
import re
import signal
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import BinaryIO

from foothill._io import terminal
from foothill._io.errors import InputError

STANDARD_OUTPUT = "-"

Text = str | Iterable[str]  # whole, or in parts


def _parts(text: Text) -> Iterable[str]:
    return [text] if isinstance(text, str) else text


def _encoded(text: Text) -> Iterator[bytes]:
    return (part.encode(errors="backslashreplace") for part in _parts(text))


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


def why_unwritable(folder: str | Path) -> str | None:
    """Why a folder can neither be written to nor made. It writes nothing."""
    path = Path(folder).absolute()
    nearest = next(each for each in (path, *path.parents) if os.path.lexists(each))
    if not os.path.isdir(nearest):
        return f"{nearest} is not a folder"
    return None if os.access(nearest, os.W_OK | os.X_OK) else f"the folder {nearest} is not writable"


def check_folder(folder: str, option: str) -> None:
    if reason := why_unwritable(folder):
        raise InputError(f"{option} {folder}: {reason}")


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


def replace_together(texts: Mapping[str, Text]) -> None:
    """Either all of the files are written, or none is."""
    with contextlib.ExitStack() as stack:
        moves = []
        try:
            for destination, text in texts.items():
                file, target = stack.enter_context(_draft(destination))
                file.writelines(_encoded(text))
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


def write_text(destination: str, text: Text) -> None:
    try:
        if destination == STANDARD_OUTPUT:
            for part in _parts(text):
                terminal.write(part, sys.stdout)
        elif _is_stream(destination):
            with open(destination, "ab") as stream:
                stream.writelines(_encoded(text))
        else:
            replace_together({destination: text})
    except OSError as error:
        raise InputError(f"{destination}: {error.strerror}") from None
