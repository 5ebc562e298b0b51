from mindiesd.compilation.compiliation_config import CompilationConfig
from mindiesd.compilation.mindie_sd_backend import MindieSDBackend

__all__ = ["CompilationConfig", "MindieSDBackend"]
