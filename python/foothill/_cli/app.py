"""The application, and the options that several commands share."""

from typing import Annotated

import typer

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

Device = Annotated[
    str | None, typer.Option("--device", metavar="D", help="A chip, such as 910B4 or Ascend910_9391, or a TOML file.")
]
Calibration = Annotated[
    str | None, typer.Option("--calibration", metavar="DIR", help="A folder that `foothill calibrate` wrote.")
]
JsonFile = Annotated[str | None, typer.Option("--json", metavar="FILE", help="Write JSON; - is standard output.")]
HtmlFile = Annotated[str | None, typer.Option("--html", metavar="FILE", help="Write the report as a web page.")]

Model = Annotated[str, typer.Argument(metavar="MODEL", help="A folder, a config.json or a Hugging Face id.")]
Tp = Annotated[int | None, typer.Option("--tp", min=1, metavar="N", help="Tensor-parallel size.")]
Dp = Annotated[int | None, typer.Option("--dp", min=1, metavar="N", help="Data-parallel size.")]
Ep = Annotated[int | None, typer.Option("--ep", min=1, metavar="N", help="Devices that the experts are spread over.")]
Pp = Annotated[int | None, typer.Option("--pp", min=1, metavar="N", help="Pipeline stages.")]
Quant = Annotated[
    str | None, typer.Option("--quant", metavar="Q", help="Weights: bf16, fp16, w8a8, w8a16, w4a8, w4a16 or fp8.")
]
KvQuant = Annotated[str | None, typer.Option("--kv-quant", metavar="Q", help="The KV cache: bf16, int8 or fp8.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"foothill {version('foothill')}")
        raise typer.Exit


@app.callback()
def _foothill(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Develop for Huawei Ascend NPUs without one."""
