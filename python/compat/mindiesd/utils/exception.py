"""The vendor's exceptions. Each derives straight from Exception, so that catching one catches no other."""

from mindiesd.utils.logs.logging import logger


def _logged(prefix: str, message: str) -> str:
    logger.error("%s %s", prefix, message)
    return f"{prefix} {message}"


class ParametersInvalid(Exception):
    def __init__(self, message: str) -> None:
        self.message = _logged("[MIE06E000001] Parameters invalid.", message)
        super().__init__(self.message)


class ConfigError(Exception):
    def __init__(self, message: str) -> None:
        self.message = _logged("[MIE06E000002] Config parameter err.", message)
        super().__init__(self.message)


class TorchError(Exception):
    def __init__(self, message: str) -> None:
        self.message = _logged("[MIE06E000003] Torch exec err.", message)
        super().__init__(self.message)


class ModelInitError(Exception):
    def __init__(self, message: str) -> None:
        self.message = _logged("[MIE06E000004] Model init err.", message)
        super().__init__(self.message)


class ModelExecError(Exception):
    def __init__(self, message: str) -> None:
        self.message = _logged("[MIE06E000005] Model exec err.", message)
        super().__init__(self.message)
