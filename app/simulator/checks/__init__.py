"""The observers that find bugs."""
