"""Loads the profiles that users drop into this folder. Each registers itself as it is made."""

import importlib
import pkgutil

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
