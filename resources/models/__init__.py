"""Language models: their configuration, and one turn with one of them."""
