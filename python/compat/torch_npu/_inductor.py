"""Programs import this to set Inductor up for the NPU. Here torch.compile needs no setting up."""
