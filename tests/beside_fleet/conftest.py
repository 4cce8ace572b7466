from tests.support.upstream import management, proxy, upstream

__all__ = ["management", "proxy", "upstream"]
