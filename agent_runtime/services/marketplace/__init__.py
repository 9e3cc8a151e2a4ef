"""Sharing workflows between organisations: publications, and the copies installed from them."""
