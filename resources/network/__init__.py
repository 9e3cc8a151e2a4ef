"""Opens outgoing connections, only to the hosts and addresses that a `Reach` allows.

`sockets` resolves and checks a host, `http` builds HTTP clients on top of that, and `clients` keeps those
between calls. Only `http` imports httpx2, so the other two are cheap to import for validation.
"""
