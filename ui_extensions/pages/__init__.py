"""Pages that the server renders: signing in, an overview, answering a decision, and the API's reference."""
