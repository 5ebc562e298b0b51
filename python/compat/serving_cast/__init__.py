"""The simulator of a server, by its command."""
