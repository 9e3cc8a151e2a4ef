"""The REST API: one module of thin routes per kind of thing."""
