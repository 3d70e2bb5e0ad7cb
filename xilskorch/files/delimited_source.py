"""What tables of features and of texts share."""

from pathlib import Path
from typing import Any

from .._utils.strict import blaming
from .source import Source
from .table import Column, Decimal, Table


class DelimitedSource(Source):
    """While its rows are raw, their `preprocessing` holds the options that say where the columns are."""

    id: Column | None = None

    def _opened(self, *names: Any, decimal: Decimal = None) -> tuple[Table, dict[str, Any]]:
        with blaming(self.paths[0]):
            expected = [self.label, self.groups, self.id, *names]
            table = Table(Path(getattr(self, self.paths[0])), expected, self.header, decimal)
        with blaming("id"):
            id_column = None if self.id is None else table.column(self.id)
        return table, {"id": id_column, "width": None if table.has_header else len(table.columns), "decimal": decimal}
