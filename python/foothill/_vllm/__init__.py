"""The real vLLM with vllm-ascend on the virtual NPU: its environment, and the hooks in it."""
