"""What routes and commands call. Most functions accept the `AppContext` and the caller's `Key`.

A service reads and writes through the store's functions, and returns the documents that the API shows.
"""
