"""What is put around python-liquid: its limits, its errors, and the encoding of what it prints."""
