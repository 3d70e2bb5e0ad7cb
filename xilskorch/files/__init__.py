"""Users' own images, tables and texts."""

from .image_files import ImageFiles
from .image_folder import ImageFolder
from .preprocessing import ImageSteps, Preprocessing, TableSteps, TextSteps
from .source import Collection, Source
from .table_file import TableFile
from .text_file import TextFile

SOURCES: dict[str, type[Source]] = {"images": ImageFolder, "table": TableFile, "texts": TextFile}

__all__ = ["SOURCES", "Collection", "ImageFiles", "ImageSteps", "Preprocessing", "Source", "TableSteps", "TextSteps"]
