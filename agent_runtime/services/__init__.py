"""The operations that routes, commands and sensors call."""
