"""From an input to an embedding: input kinds, the ONNX runner, and training."""
