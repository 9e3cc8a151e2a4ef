"""The sandbox in which a builder's Python runs: Monty, an interpreter with no access to the machine.

`interpreter` drives it from outside. The files in `modules/` are not ours to import: they run inside it.
"""
