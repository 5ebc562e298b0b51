"""The processes of a run: starting them, finding them, and what is asked of each."""
