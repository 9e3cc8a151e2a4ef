"""The database, and all the SQL that Dagwright runs on it.

`database.Store` opens transactions, on `sqlite` or `postgres`, and each write names its `locks`. The schema
is in `tables` and `migrations`. Every other module holds the queries for one subject, as functions that
accept an open connection, so a caller can combine several of them in one transaction.
"""
