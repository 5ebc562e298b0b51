"""From the records that processes leave to what people and tools read."""
