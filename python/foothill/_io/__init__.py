"""Reading the user's files and text, and writing results to files and to the terminal."""
