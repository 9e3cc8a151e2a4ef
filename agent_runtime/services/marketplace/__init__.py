"""Sharing workflows between organisations.

A publisher offers a workflow as a publication, in numbered releases (`publications`). A subscriber installs a
copy of it, and approves where the copy may call (`copies`). `releases` turns a workflow into a release, and a
release into the subscriber's versions. Other services ask `restrictions` about copies.
"""
