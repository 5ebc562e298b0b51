"""The vendor can wrap os.getenv to log what is read, and programs look here to undo that. Here it is not wrapped."""
