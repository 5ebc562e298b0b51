"""Develop for Huawei Ascend NPUs without one.

Every interpreter imports this package as it starts, so it loads nothing until a name is used. That is
also before pytest could rewrite its asserts, of which it would warn without the word PYTEST_DONT_REWRITE.
"""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from foothill._chips.listing import devices
    from foothill._diff.changes import diff
    from foothill._estimate import estimate
    from foothill._install.doctor import doctor
    from foothill._install.setup import setup
    from foothill._io.errors import BuildError, InputError
    from foothill._measured.commands import calibrate, compare
    from foothill._ops.declaring import declare_operator
    from foothill._probe.writing import probe
    from foothill._run.job import run
    from foothill._run.sweeping import sweep
    from foothill._serving.simulation import simulate
    from foothill._tuning.tuning import tune

__all__ = [
    "BuildError",
    "InputError",
    "calibrate",
    "compare",
    "declare_operator",
    "devices",
    "diff",
    "doctor",
    "estimate",
    "probe",
    "run",
    "setup",
    "simulate",
    "sweep",
    "tune",
]


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext foothill` calls."""
    __import__("foothill._run.notebook", fromlist=["attach"]).attach(shell)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'foothill' has no attribute {name!r}")
        from foothill import _api

        return globals().setdefault(name, _api.load(name))

    def __dir__() -> list[str]:
        return __all__
