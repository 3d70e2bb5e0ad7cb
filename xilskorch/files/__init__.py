"""Users' own images, tables and texts."""

from .images import ImageFolder
from .photos import Photos
from .preprocessing import ImageSteps, Preprocessing, TableSteps, TextSteps
from .source import Collection, Source
from .tabular import TableFile, TextFile

SOURCES: dict[str, type[Source]] = {"images": ImageFolder, "table": TableFile, "texts": TextFile}

__all__ = ["SOURCES", "Collection", "ImageSteps", "Photos", "Preprocessing", "Source", "TableSteps", "TextSteps"]
