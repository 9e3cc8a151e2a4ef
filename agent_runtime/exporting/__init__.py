"""Turning a past run into a workflow test."""
