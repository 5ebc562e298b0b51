import logging

logger = logging.getLogger("mindiesd")
# An exception logs itself, which would otherwise print even when it is caught.
logger.addHandler(logging.NullHandler())
