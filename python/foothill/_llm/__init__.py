"""Language models, from their config.json to the time and memory of a step."""
