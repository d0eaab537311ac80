"""`mmseg-tapadl export`: a model as safetensors, or as an ONNX file of logits or masks in any precision."""
