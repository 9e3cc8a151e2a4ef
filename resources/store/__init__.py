"""The database: tables, migrations and one module of queries per kind of row."""
