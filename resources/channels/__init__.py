"""The connection kinds: mailboxes, bots and API credentials."""
