"""The closing summary of `foothill run`: one screen, on standard error."""

import re
import signal
import sys
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from foothill._calibration.summary import rests_on
from foothill._io import terminal
from foothill._io.reading import Json
from foothill._io.units import counted, duration, size, span
from foothill._report import advice, compiled, tiles, training
from foothill._report.excused import EXCUSE
from foothill._report.finding import Finding
from foothill._report.findings import Findings
from foothill._report.places import where

# Lines that each part may take.
_ERROR_LINES = 16
_WARNINGS = 3
_RANGES = 3
_COSTLIEST = 3
_ADVICE = 2
_PLACES = 3
_CHANGES = 50
_LINES_OF_A_CHANGE = 10

_MUCH_UNBACKED = 0.25  # of the predicted time

_NOTHING_RAN = (
    'warning: nothing ran on the npu device; move the model and its inputs there with .to("npu"), or for a CUDA '
    "program add `from torch_npu.contrib import transfer_to_npu` or set TORCH_TRANSFER_TO_NPU=1"
)


def _of_errors(report: Json, findings: Findings) -> str:
    races = len(findings.section("races"))
    others = len(findings.with_severity("error")) - races
    found = " and ".join(counted(count, what) for count, what in ((races, "race"), (others, "error")) if count)
    if not report["checked"]:
        return ", ".join(filter(None, (found, "races not checked")))
    if found:
        return found + ("" if report["complete"] else " in the part that was checked")
    if not report["complete"]:
        return "no verdict, as a part was not checked"
    if not report["launches"]:
        return "nothing to check"
    return "no races up to its failure" if report["exit_status"] else "no races"


def verdict(report: Json, findings: Findings) -> str:
    errors = _of_errors(report, findings)
    if not (report["porting"] and findings.shown):
        return errors
    return f"{counted(len(findings.shown), 'thing')} to change ({errors})"


def is_clean(report: Json, findings: Findings) -> bool:
    return verdict(report, findings) == "no races"


def _some(places: list[Json]) -> str:
    lines = list(dict.fromkeys(map(where, places)))
    return ", ".join(lines[:_PLACES]) + (", ..." if len(lines) > _PLACES else "")


def _notes_on_time(report: Json) -> Iterator[str]:
    unbacked = report["basis"]["unbacked_share"]
    if unbacked * report["device_busy_seconds"] > _MUCH_UNBACKED * report["predicted_seconds"]:
        worst = max(report["ops"], key=lambda op: op["unbacked_share"] * op["predicted_seconds"])
        yield (
            f"no measurement backs {unbacked:.0%} of the kernels' time, that of {worst['name']} above all; "
            "the predicted time and its range are a guess"
        )
    if graphs := report["not_compiled"]:
        yield (
            f"code under torch.compile ({_some(graphs)}) is priced and advised on as eager code; an NPU fuses it, "
            "and its default backend needs triton-ascend"
        )
    if report.get("clock") == "predicted":
        yield "the program's own timings are predicted (--clock predicted), and leave out its work on the CPU"
    elif report["launches"] and (clocks := report["clocks"]):
        names = " and ".join(dict.fromkeys(clock["clock"] for clock in clocks))
        yield (
            f"the program's own timings by {names} ({_some(clocks)}) are of this machine's CPU; "
            "with --clock predicted they give the NPU's predicted time"
        )


def notes(report: Json) -> list[str]:
    found = [*(f"not checked: {gap}" for gap in report["unchecked"]), *report["remarks"]]
    found += tiles.notes(report["tile_kernels"])
    status = report["exit_status"]
    if status < 0:
        found.append(f"the program was ended by signal {-status} ({signal.strsignal(-status)})")
    elif status > 0:
        found.append(f"the program failed with exit status {status}; the figures are up to there")
    if status > 0 and report["porting"]:
        found.append(
            "there may be more to change after that"
            if report["keep_going"]
            else "--keep-going lists all that must change in one run"
        )
    if unread := report["unread"]:
        more = f"; and {len(unread) - 1} more, which --json lists" if unread[1:] else ""
        found.append(f"not read for CUDA's settings and packages: {unread[0]}{more}")
    if report["complete"] and not (report["launches"] or report["tile_kernels"] or report["remarks"]):
        found.append(_NOTHING_RAN)
    if not report["values"]:
        found.append("values were skipped (--no-values): what the program computed or printed means nothing")
    found += training.notes(report)
    if built := report.get("not_loaded"):
        found.append(f"no weights were loaded at {_some(built)}: the model was built from its config")
    if skipped := report.get("not_saved"):
        found.append(f"no checkpoint was written at {_some(skipped)}")
    if reads := report["skipped_reads"]:
        found.append(f"skipped values were read at {_some(reads)}; with real ones the program may take another path")
    if report.get("cache_hits"):
        lines = f"the comparisons at {_some(report['steered'])}" if report["steered"] else "no comparison"
        found.append(f"--cache-hits {report['cache_hits']} decided {lines}")
    found += _notes_on_time(report)
    if excused := sum(EXCUSE in finding for finding in report["suppressed"]):
        found.append(f"{counted(excused, 'known finding')} in vLLM's own code suppressed as harmless; --json says why")
    if chosen := len(report["suppressed"]) - excused:
        found.append(f"{counted(chosen, 'finding')} suppressed by pyproject.toml")
    return found


def balance(stretch: Json) -> str:
    busy, dispatch = duration(stretch["device_busy_seconds"]), duration(stretch["host_dispatch_seconds"])
    return f"{stretch['bound']}-bound (device busy {busy}, host dispatch {dispatch})"


def _findings(findings: Findings) -> list[Text]:
    lines: list[Text] = []
    errors, warnings = findings.with_severity("error"), findings.with_severity("warning")
    for shown, error in enumerate(errors):
        headline, *rest = error.explain()
        if lines and len(lines) + len(rest) >= _ERROR_LINES:
            what = "more race" if errors[-1].is_race else "more error"
            lines.append(Text(f"and {counted(len(errors) - shown, what)}; --json and --html list all"))
            break
        lines += [Text(headline, "bold red"), *map(Text, rest[:-1]), Text(rest[-1], "green")]
    for item in warnings[:_WARNINGS]:
        words = "; ".join(filter(None, (item.detail, item.fix)))
        inside = f", in {where(library)}" if (library := item.more.get("library")) else ""
        lines.append(Text.assemble((f"warning: {item.kind}", "yellow"), f" at {where(item.at.about)}{inside}: {words}"))
    if len(warnings) > _WARNINGS:
        lines.append(Text(f"and {counted(len(warnings) - _WARNINGS, 'more warning')}; --json and --html list all"))
    return lines


def _lines_to_change(group: list[Finding]) -> Iterator[str]:
    for item in group[:_LINES_OF_A_CHANGE]:
        yield f"  {'at':<9} {where(item.at.about)}  {item.at.about['source'][:100]}".rstrip()
        if library := item.more.get("library"):
            yield f"  {'':<9}   in {where(library)}"
    if rest := group[_LINES_OF_A_CHANGE:]:
        yield f"  {'':<9} and {counted(len(rest), 'more line')}"


def _changes(findings: Findings) -> list[Text]:
    """All of them, for a port. Lines with one cause and one fix stand together."""
    by_cause: dict[object, list[Finding]] = {}
    for item in findings.shown:
        by_cause.setdefault((item.kind, item.detail, item.fix) if len(item.places) == 1 else id(item), []).append(item)
    groups, lines = list(by_cause.values()), []
    for group in groups[:_CHANGES]:
        first = group[0]
        headline, *body, fix = first.explain()
        if len(first.places) == 1:
            headline, body = (
                f"{first.severity}: {first.kind}",
                [*_lines_to_change(group), *body[-1:] * bool(first.detail)],
            )
        lines += [
            Text(headline, "bold red" if first.severity == "error" else "yellow"),
            *map(Text, body),
            Text(fix, "green"),
        ]
    if more := sum(map(len, groups[_CHANGES:])):
        lines.append(Text(f"and {more:,} more; --json and --html list all"))
    return lines


def _figures(report: Json) -> list[tuple[str, str]]:
    rows = [("predicted time", f"{duration(report['predicted_seconds'])}, {balance(report)}")]
    basis = rests_on({**report["basis"], "expected_error": report["expected_error"]})
    rows.append(("  likely", f"{span(report['predicted_range_seconds'])}, 8 times in 10; kernels {basis}"))
    if steady := report["steps"]["steady"]:
        steps = counted(report["steps"]["count"], "optimizer step")
        time = f"{duration(steady['predicted_seconds'])} ({span(steady['predicted_range_seconds'])})"
        rows.append(("  per step", f"{time}, {steady['bound']}-bound, over {steps}"))
    # PyTorch's own ranges are named like "Optimizer.step#SGD.step" or "FSDP::pre_forward".
    for item in [item for item in report["ranges"] if not re.search(r"#|^FSDP::", item["name"])][:_RANGES]:
        each = f" each, {item['count']:,} times" if item["count"] > 1 else ""
        time = f"{duration(item['steady_seconds'])} ({span(item['steady_range_seconds'])})"
        rows.append(("  in range", f"{time}{each}: {item['name'][:60]}"))
    capacity = size(report["device"]["memory_bytes"])
    rows.append(
        (
            "peak memory",
            f"{size(report['peak_memory_bytes'])} of {capacity}, {size(report['peak_reserved_bytes'])} reserved",
        )
    )
    if training.is_shown(report):
        rows += training.rows(report)

    total = sum(op["predicted_seconds"] for op in report["ops"]) or 1
    for title, key in (("costliest ops", "ops"), ("costliest lines", "lines")):
        for rank, item in enumerate(report[key][:_COSTLIEST]):
            what = item["name"] if key == "ops" else where(item)
            cost = f"{duration(item['predicted_seconds']):>9} {item['predicted_seconds'] / total:4.0%}"
            rows.append(("" if rank else title, f"{cost}  {what}, {counted(item['launches'], 'launch', 'launches')}"))
    return rows


def _advice(report: Json) -> list[Text]:
    lines = []
    for rank, piece in enumerate(report["advice"][:_ADVICE]):
        title = Text(f"{'' if rank else 'predicted gains':<16}", "bold")
        what = f" at {advice.location(piece)}: {advice.trouble(piece)}"
        lines.append(Text.assemble(title, (advice.gain(piece), "bold"), what))
        lines.append(Text(f"{'':<18}{piece['fix']}", "green"))
    if (more := len(report["advice"]) - _ADVICE) > 0:
        lines.append(Text(f"{'':<16}and {more} more; --json and --html list all"))
    return lines


def _lines(report: Json, findings: Findings, traced: bool) -> list[Text]:
    processes = f" in {len(report['processes'])} processes" if len(report["processes"]) > 1 else ""
    extent = f", {counted(report['launches'], 'launch', 'launches')}{processes} on {report['device']['name']}"
    is_bad = findings.with_severity("error") or not report["complete"]
    style = "bold red" if is_bad else "bold green" if is_clean(report, findings) else "bold"
    rows = _figures(report) if report["launches"] else []
    kernels = report["tile_kernels"][:_COSTLIEST]
    rows += [("" if rank else "tile kernels", tiles.describe(kernel)) for rank, kernel in enumerate(kernels)]
    if any(kernel["limit"] == "dispatch" and not kernel["remedy"] for kernel in kernels):
        rows.append(("", f"{'':11}fewer, larger tasks cost less dispatch; `foothill tune-kernel` searches the tiles"))
    rows += compiled.rows(report["compiled"], limit=2)
    extra = notes(report)
    if traced and report["trace"]["truncated"]:
        extra.append(f"the trace was cut short after {report['trace']['launches']:,} launches")
    return [
        Text(),
        Text.assemble("foothill: ", (verdict(report, findings), style), extent),
        *(_changes if report["porting"] else _findings)(findings),
        *(Text.assemble((f"{label:<16}", "bold"), figure) for label, figure in rows),
        *_advice(report),
        *(Text(note, "yellow") for note in extra),
    ]


def print_summary(report: Json, findings: Findings, traced: bool) -> None:
    console = Console(stderr=True, soft_wrap=True, highlight=False)
    with console.capture() as styled:
        for line in _lines(report, findings, traced):
            line.plain = terminal.inert(line.plain)
            console.print(line)
    terminal.write(styled.get(), sys.stderr)
