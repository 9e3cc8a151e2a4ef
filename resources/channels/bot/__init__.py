"""Talking to a Telegram bot's API."""
