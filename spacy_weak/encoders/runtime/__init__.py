"""Network execution: batching, devices, ONNX graphs and the cache."""
