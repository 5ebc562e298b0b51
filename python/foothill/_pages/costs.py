"""The pages of `estimate` and `compare`."""

from foothill._report.record import Json


def estimate(document: Json) -> Json:
    return {}


def compare(document: Json) -> Json:
    return {}
