"""Users' own databases: the `database` connection and the `sql` tool. The home's store is in `store`.

`kinds` is the entry point. `urls` reads a connection's URL, `queries` finds a query's placeholders, and
`session` has what the clients in `postgres`, `mysql` and `sqlite` have in common.
"""
