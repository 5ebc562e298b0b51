"""A client in one run takes the clock of a server in another, as it connects to it."""

import functools
import os
import re
import socket
import weakref
from pathlib import Path
from typing import Any

from foothill._clock.member import Clock

_INTERNET = (socket.AF_INET, socket.AF_INET6)
_THIS_HOST = re.compile(r"localhost|127\.[\d.]+|0\.0\.0\.0|::1?")
_PREFIX = "foothill-clock-at-"


def install(clock: Clock) -> None:
    listen, connect = socket.socket.listen, socket.socket.connect

    @functools.wraps(listen)
    def listen_and_tell(self: socket.socket, *backlog: int) -> None:
        """The name of a second socket, which lives as long, says which clock is behind the port."""
        listen(self, *backlog)
        if self.family in _INTERNET:
            sign = socket.socket(socket.AF_UNIX)
            weakref.finalize(self, sign.close)
            sign.bind(f"\0{_PREFIX}{self.getsockname()[1]}-{clock.link.name}-{os.fstat(sign.fileno()).st_ino}")

    @functools.wraps(connect)
    def join_and_connect(self: socket.socket, address: Any) -> None:
        if self.family in _INTERNET and _THIS_HOST.fullmatch(str(address[0])):
            signs = Path("/proc/net/unix").read_text(errors="replace")
            if found := re.search(rf"@{_PREFIX}{address[1]}-(\d+\.\d+)-", signs):
                clock.change_to(found[1])
        connect(self, address)

    socket.socket.listen = listen_and_tell  # type: ignore[assignment,method-assign]
    socket.socket.connect = join_and_connect  # type: ignore[assignment,method-assign]
