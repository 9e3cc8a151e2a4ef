"""Maintaining a home: backups, health checks, the hold and retention."""
