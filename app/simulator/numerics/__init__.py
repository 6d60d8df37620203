"""Arithmetic to the bit, on whole arrays. Nothing here knows of threads or memory."""
