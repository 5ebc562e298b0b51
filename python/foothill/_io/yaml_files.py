"""Reading the user's YAML."""

from typing import Any

from foothill._io import reading
from foothill._io.errors import InputError

_MOST_CHARACTERS = 1 << 22


def documents_in(text: str, where: str) -> list[Any]:
    import yaml  # slow to import

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    try:
        _check_size(yaml.parse(text, loader), where)
        return list(yaml.load_all(text, loader))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise InputError(f"{where}: {f'line {mark.line + 1}: ' if mark else ''}not YAML: {problem}") from None


def read_as(kind: type[reading.Model], path: str, limit_bytes: int) -> reading.Model:
    """A file of one document."""
    documents = [each for each in documents_in(reading.read_text(path, limit_bytes), path) if each]
    if len(documents) != 1:
        raise InputError(f"{path}: it must hold one YAML document, and has {len(documents)}")
    return reading.validate(kind, documents[0], path)


def _check_size(events: Any, where: str) -> None:
    """Each alias can double what a file stands for, or make it endless."""
    import yaml

    size, sizes, opened = 0, dict[str | None, int](), []
    for event in events:
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, size))
            sizes[event.anchor] = _MOST_CHARACTERS
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = size - start
        elif isinstance(event, yaml.ScalarEvent):
            sizes[event.anchor] = len(event.value)
            size += len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            size += sizes.get(event.anchor, 0)
        size += 1
        if size > _MOST_CHARACTERS or len(opened) > 64:
            raise InputError(f"{where}: its YAML is nested too deep, or its aliases repeat too much")
