"""What makes a denoising loop cheaper: sparse attention over video, caches across steps, offloaded weights."""
