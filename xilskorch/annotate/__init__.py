"""The feedback page and its server."""

from .server import application, listen, serve
from .session import Workshop

__all__ = ["Workshop", "application", "listen", "serve"]
