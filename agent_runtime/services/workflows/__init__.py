"""Drafts and versions of workflows, and what the editor asks about them."""
