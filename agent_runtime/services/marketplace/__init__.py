"""Sharing workflows between organisations.

A publisher offers a workflow as a publication, in numbered releases (`publications`). A subscriber installs a
copy of it (`copies`), and approves the calls that it needs to make (`needs`). The engine, the routes and the
other services ask `policy` what a copy may do and show.
"""
