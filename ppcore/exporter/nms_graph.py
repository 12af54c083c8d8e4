"""A detector's post-processing as ONNX operators, for a whole batch, mirroring `ppcore.processors`."""

from functools import singledispatch
from typing import Any, NamedTuple

from ppcore.errors import UserError
from ppcore.exporter.graph_builder import GraphBuilder, Value
from ppcore.ops.nms import MatrixNMS, MultiClassNMS
from ppcore.processors.postprocess import BBoxPostProcess, DensePostProcess, DETRPostProcess

MATRIX_CANDIDATES = 1000
"""Matrix NMS compares all pairs, so the graph takes only an image's best candidates."""

_DROPPED = -1.0  # the score of a candidate that is out


class Dense(NamedTuple):
    """What the network gives."""

    boxes: Value  # [B, N, 4]
    scores: Value  # [B, N, C]
    size: Value  # [4] float: the image's (width, height, width, height)
    threshold: float  # the least score that is reported


class Ranked(NamedTuple):
    """Each image's K best boxes, best first. Places that are not filled have a negative score."""

    boxes: Value  # [B, K, 4]
    scores: Value  # [B, K]
    class_ids: Value  # [B, K]


@singledispatch
def rank_boxes(step: Any, graph: GraphBuilder, dense: Dense) -> Ranked:
    """Append the operators for a post-process or an NMS."""
    raise UserError(f"{type(step).__name__} has no ONNX form. Export without --with_nms.")


@rank_boxes.register
def _(step: DensePostProcess, graph: GraphBuilder, dense: Dense) -> Ranked:
    boxes = graph.Min(graph.Max(dense.boxes, 0.0), dense.size) if step.clip else dense.boxes
    return rank_boxes(step.nms, graph, dense._replace(boxes=boxes))


@rank_boxes.register
def _(step: BBoxPostProcess, graph: GraphBuilder, dense: Dense) -> Ranked:
    boxes, far = dense.boxes, 1e30
    if step.decode.clip_bbox:
        boxes = graph.Max(boxes, [0, 0, -far, -far])
        boxes = graph.Min(boxes, graph.Add(dense.size, [far, far, -1, -1]))
    return rank_boxes(step.nms, graph, dense._replace(boxes=boxes))


@rank_boxes.register
def _(step: DETRPostProcess, graph: GraphBuilder, dense: Dense) -> Ranked:
    scores = dense.scores if step.use_focal_loss else _only_best(graph, dense.scores, 1, axis=2)
    return _best_pairs(graph, dense.boxes, scores, step.num_top_queries)


@rank_boxes.register
def _(step: MultiClassNMS, graph: GraphBuilder, dense: Dense) -> Ranked:
    by_class = graph.Transpose(_only_best(graph, dense.scores, step.nms_top_k, axis=1), perm=[0, 2, 1])
    # Clipping can turn a box inside out. It then overlaps nothing, but the operator would turn it back.
    low, high = graph.Split(dense.boxes, [2, 2], axis=2, outputs=2)
    high = graph.Where(graph.Less(high, low), low, graph.Add(high, 0.0 if step.normalized else 1.0))
    boxes = graph.Concat(low, high, axis=2)
    limit = [step.keep_top_k] if step.keep_top_k >= 0 else graph.length(boxes, 1)
    floor = max(step.score_threshold, dense.threshold)
    # Rows of (image, class, box), for all images together.
    kept = graph.NonMaxSuppression(boxes, by_class, limit, [float(step.nms_threshold)], [float(floor)])
    scores = graph.ScatterND(_all_dropped(graph, by_class), kept, graph.GatherND(by_class, kept))
    return _best_pairs(graph, dense.boxes, graph.Transpose(scores, perm=[0, 2, 1]), step.keep_top_k)


@rank_boxes.register
def _(step: MatrixNMS, graph: GraphBuilder, dense: Dense) -> Ranked:
    scores = _only_best(graph, dense.scores, step.nms_top_k, axis=1)
    class_ids = graph.Range(0, graph.Squeeze(graph.length(scores, 2)), 1)
    scores = graph.Where(graph.Equal(class_ids, step.background_label), _DROPPED, scores)
    found = _best_pairs(graph, dense.boxes, _above(graph, scores, step.score_threshold), MATRIX_CANDIDATES)

    # In these [B, K, K] matrices a row is a box, and a column a better rival.
    same_class = graph.Equal(graph.Unsqueeze(found.class_ids, [2]), graph.Unsqueeze(found.class_ids, [1]))
    overlaps = graph.Where(
        same_class, _pairwise_iou(graph, found.boxes, 0.0 if step.normalized else 1.0), 0.0
    )
    overlaps = graph.Trilu(overlaps, -1, upper=0)
    crowding = graph.Unsqueeze(graph.reduce("ReduceMax", overlaps, [2]), [1])
    if step.use_gaussian:
        gap = graph.Sub(graph.Mul(crowding, crowding), graph.Mul(overlaps, overlaps))
        decay = graph.Exp(graph.Mul(gap, float(step.gaussian_sigma)))
    else:
        room = graph.Sub(1.0, crowding)
        decay = graph.Where(graph.Greater(room, 0.0), graph.Div(graph.Sub(1.0, overlaps), room), 1.0)
    lowered = graph.Mul(found.scores, graph.reduce("ReduceMin", decay, [2]))
    lowered = graph.Where(
        graph.Less(found.scores, 0.0), _DROPPED, _above(graph, lowered, step.post_threshold)
    )
    scores, order = graph.best(lowered, step.keep_top_k, axis=1)
    return Ranked(
        _rows(graph, found.boxes, order), scores, graph.GatherElements(found.class_ids, order, axis=1)
    )


def _best_pairs(graph: GraphBuilder, boxes: Value, scores: Value, count: int) -> Ranked:
    """The best (box, class) pairs of `scores` [B, N, C]."""
    best, flat = graph.best(graph.Flatten(scores), count, axis=1)
    classes = graph.length(scores, 2)
    return Ranked(_rows(graph, boxes, graph.Div(flat, classes)), best, graph.Mod(flat, classes))


def _rows(graph: GraphBuilder, boxes: Value, index: Value) -> Value:
    return graph.GatherND(boxes, graph.Unsqueeze(index, [2]), batch_dims=1)


def _only_best(graph: GraphBuilder, scores: Value, count: int, axis: int) -> Value:
    if count < 0:
        return scores
    best, index = graph.best(scores, count, axis)
    return graph.ScatterElements(_all_dropped(graph, scores), index, best, axis=axis)


def _all_dropped(graph: GraphBuilder, scores: Value) -> Value:
    return graph.Expand(_DROPPED, graph.Shape(scores))


def _above(graph: GraphBuilder, scores: Value, threshold: float) -> Value:
    return graph.Where(graph.Greater(scores, float(threshold)), scores, _DROPPED)


def _pairwise_iou(graph: GraphBuilder, boxes: Value, pixel: float) -> Value:
    def area(width: Value, height: Value) -> Value:
        is_real = graph.GreaterOrEqual(graph.Min(width, height), 0.0)
        return graph.Where(is_real, graph.Mul(graph.Add(width, pixel), graph.Add(height, pixel)), 0.0)

    def turned(column: Value) -> Value:
        return graph.Transpose(column, perm=[0, 2, 1])

    def shared_length(low: Value, high: Value) -> Value:
        return graph.Sub(graph.Min(high, turned(high)), graph.Max(low, turned(low)))

    left, top, right, bottom = graph.Split(boxes, [1, 1, 1, 1], axis=2, outputs=4)
    intersection = area(shared_length(left, right), shared_length(top, bottom))
    own = area(graph.Sub(right, left), graph.Sub(bottom, top))
    return graph.Div(intersection, graph.Max(graph.Sub(graph.Add(own, turned(own)), intersection), 1e-30))
