"""`pytest --foothill`. pytest loads this module in every session, so it only adds the options."""

from __future__ import annotations  # pytest 6 lacks these names

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("foothill")
    group.addoption("--foothill", action="store_true", help="run on foothill's virtual NPUs, and fail tests that race")
    group.addoption("--foothill-device", metavar="D", help="the chip: a name such as 910B4, or a TOML file")
    group.addoption("--foothill-strict", action="store_true", help="fail on warnings too, as --strict does")
    group.addoption("--foothill-sarif", metavar="FILE", help="write the findings as SARIF")


@pytest.hookimpl(tryfirst=True)  # before any conftest.py, which may probe for an NPU
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    options = early_config.known_args_namespace
    if options.foothill:
        from foothill._run.pytest_checker import Checker

        strict = options.foothill_strict or "--strict" in args
        checker = Checker(early_config.rootpath, options.foothill_device, strict, options.foothill_sarif)
        early_config.pluginmanager.register(checker, "foothill-checker")
    elif options.foothill_device or options.foothill_strict or options.foothill_sarif:
        raise pytest.UsageError("the --foothill-* options need --foothill")
