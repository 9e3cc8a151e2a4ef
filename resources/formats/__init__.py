"""File formats: tables to rows, documents to text, and values to files.

The server calls `converter.Converter`, which runs the other modules in a child process.
"""
