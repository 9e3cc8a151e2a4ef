"""Finding passages: splitting documents, turning text into terms and vectors, and ranking.

`text`, `index` and `onnx_model` import NumPy, so import them only when they are needed.
"""
