"""Only `urllib.parse` exists, since the sandbox has no network."""
