"""The page of `diff`."""

from foothill._diff import summary
from foothill._io.reading import Json


def diff(document: Json) -> Json:
    largest = {
        breakdown["name"]: max(abs(row["after"] - row["before"]) for row in breakdown["rows"]) or 1
        for breakdown in document["breakdowns"]
    }
    return {"words": summary, "largest": largest}
