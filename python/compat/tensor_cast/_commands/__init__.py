"""What the vendor's commands share. Nothing here imports torch."""
