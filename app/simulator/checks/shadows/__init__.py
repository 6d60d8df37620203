"""How the checks remember accesses that many threads may make at once."""
