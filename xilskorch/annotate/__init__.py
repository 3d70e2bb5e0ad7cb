"""The feedback page and its server."""

from .server import application, listen, serve
from .session import AnnotationSession

__all__ = ["AnnotationSession", "application", "listen", "serve"]
