"""The files that a command was asked to write. Each may replace only an earlier one of its kind."""

import dataclasses
import re
from collections.abc import Callable, Iterable, Mapping

from foothill._io import writing
from foothill._io.errors import InputError

_HEAD_BYTES = 4096

# By the end of an option's name: what its file is called, and how that starts, without white space.
_KINDS = {
    "json": ("report", r'\{"format":\d+,("(kind|model|out|default)":|"device":\{[^{}]*\},"command":)'),
    "output_json": ("summary", r'\{("format":\d+,"kind":"serving_cast",)?"per_metric_summary":'),
    "html": ("page", r'<!doctypehtml>.*<metaname="foothill-format"'),
    "trace": ("trace", r'\{"format":\d+,"otherData":\{"times":"predicted"'),
    "sarif": ("SARIF file", r'\{"\$schema":"[^"]*","version":"[^"]*","properties":\{"format":.*"name":"foothill"'),
    "out": ("probe", '"""foothill\'sprobe:'),
    "csv": ("table of trials", r'"generate_speed","time_to_first_token",.*"real_evaluation","fitness"'),
}


def _check_kind(option: str, path: str) -> None:
    if not writing.is_replaced(path):
        return
    kind, signature = _KINDS[option.rpartition("-")[2]]
    try:
        with open(path, "rb") as file:
            head = file.read(_HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{option} {path}: {error.strerror}") from None
    if head and not re.match(signature.encode(), b"".join(head.split())):
        raise InputError(f"{option} {path}: that is no earlier {kind} of foothill's; remove it, or name another file")


@dataclasses.dataclass(frozen=True)
class Destinations:
    """Made before the work, so that a bad path is refused before any time is spent."""

    paths: Mapping[str, str]  # by option

    @classmethod
    def checked(cls, paths: Mapping[str, str | None], inputs: Mapping[str, str] | Iterable[str] = ()) -> "Destinations":
        """`inputs` may say what each is."""
        found = cls({option: path for option, path in paths.items() if path is not None})
        writing.check_apart(found.paths, inputs if isinstance(inputs, Mapping) else dict.fromkeys(inputs, "an input"))
        for option, path in found.paths.items():
            _check_kind(option, path)
        return found

    @property
    def takes_standard_output(self) -> bool:
        return writing.STANDARD_OUTPUT in self.paths.values()

    def write(self, makers: Mapping[str, Callable[[], writing.Text]]) -> list[str]:
        """Returns what went wrong. After one file fails the others may still succeed, and the work was long."""
        problems = []
        for option, path in self.paths.items():
            try:
                _check_kind(option, path)  # it may have appeared since
                writing.write_text(path, makers[option]())
            except InputError as error:
                problems.append(f"{option} {str(error).removeprefix(f'{option} ')}")
        return problems
