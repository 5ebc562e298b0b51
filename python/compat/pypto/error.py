from foothill._tile.errors import FeError, KernelWarning, ParserError, PassError, PyptoError, PyptoRtError

__all__ = ["FeError", "KernelWarning", "ParserError", "PassError", "PyptoError", "PyptoRtError"]
