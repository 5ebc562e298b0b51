from mindiesd.cache_agent.cache import CacheConfig
from mindiesd.cache_agent.cache_agent import CacheAgent

__all__ = ["CacheAgent", "CacheConfig"]
