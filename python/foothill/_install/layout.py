"""Where the parts of foothill that are not on sys.path are found, in a wheel and in a checkout.

PYTEST_DONT_REWRITE
"""

import os

PACKAGE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
_BUNDLED = os.path.join(PACKAGE, "_bundled")
ROOT = _BUNDLED if os.path.isdir(os.path.join(_BUNDLED, "src")) else os.path.dirname(os.path.dirname(PACKAGE))
COMPAT = os.path.join(ROOT, "python", "compat")
PROGRAMS = os.path.join(PACKAGE, "_bin")
