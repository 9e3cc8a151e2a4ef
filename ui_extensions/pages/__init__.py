"""What browsers open: the web app, and the few pages that the server renders itself."""
