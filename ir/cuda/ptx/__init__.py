"""Prints the machine form as PTX, with a table from each line to its op."""
