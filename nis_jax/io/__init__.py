"""Users' files, read with DuckDB into checked tables and then into lists."""
