"""Networks and their training. Needs only torch, numpy and safetensors."""
