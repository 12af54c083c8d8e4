"""Formats for phones, boards and browsers, each made from a bundle's ONNX graph."""
