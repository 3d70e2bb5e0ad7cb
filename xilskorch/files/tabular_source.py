"""What tables of features and of texts share."""

from pathlib import Path
from typing import Any

from .._utils.strict import blaming
from .source import Source
from .tables.cells import Column
from .tables.delimited import SEPARATORS
from .tables.dialect import Dialect
from .tables.table import Table


class TabularSource(Source):
    """While its rows are raw, their `preprocessing` holds the fields of the steps that are known by then."""

    id: Column | None = None

    def _opened(self, *names: Any, usual: Dialect | None = None) -> tuple[Table, dict[str, Any]]:
        with blaming(self.paths[0]):
            table = self.open_table(Path(getattr(self, self.paths[0])), [self.id, *names], usual)
        with blaming("id"):
            id_column = None if self.id is None else table.column(self.id)
        return table, {
            "id": id_column,
            "width": None if table.has_header else len(table.columns),
            "encoding": self.encoding,
            "sheet": table.sheet,
            "separator": table.separator if table.separator in SEPARATORS else None,
            "choices": table.choices,
        }
