"""The built-in kinds of connection: `api`, `mailbox` and `telegram`.

Validating a workflow imports the modules of those three names, so they load their protocol libraries only on
first use.
"""
