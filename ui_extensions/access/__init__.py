"""Authentication and authorisation: the `gate` enforces each route's `rules`, for keys and `sessions`."""
