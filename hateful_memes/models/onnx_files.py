"""The names of an ONNX export's files."""

MODEL_GRAPH = "model.onnx"
IMAGE_GRAPH = "image_encoder.onnx"
ONNX_SETTINGS = "onnx_config.json"
