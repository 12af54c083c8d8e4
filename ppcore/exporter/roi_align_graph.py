"""Mending the RoiAlign that the converter writes, which reads the first image only and is half a cell off."""

import onnx

from ppcore.exporter.graph_builder import GraphBuilder

_FIRST_WITH_MODES = 16  # this opset made the shift by half a cell the default


def mend_roi_align(graph: onnx.GraphProto, opset: int) -> None:
    """Have each operator do what `modeling.rcnn` asks of it: equally many regions an image, and no shift."""
    if not any(node.op_type == "RoiAlign" for node in graph.node):
        return
    mended = GraphBuilder(opset, prefix="roi_align")
    for node in graph.node:
        if node.op_type == "RoiAlign":
            images, regions = (mended.Gather(mended.Shape(name), 0) for name in node.input[:2])
            node.input[2] = mended.Div(mended.Range(0, regions, 1), mended.Div(regions, images))
            if opset >= _FIRST_WITH_MODES:
                mode = onnx.helper.make_attribute("coordinate_transformation_mode", "output_half_pixel")
                node.attribute.append(mode)
        mended.nodes.append(node)
    del graph.node[:]
    graph.node.extend(mended.nodes)
    graph.initializer.extend(mended.constants)
