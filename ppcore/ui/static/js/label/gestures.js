// What a press on the photo starts, given the tool and what lies under the pointer.
import { state } from "../state.js";
import { boxAround, contains, distance, inPhoto, minus, rectangleOn, rowAt, shifted } from "./geometry.js";
import { handleAt, handlesOf } from "./handles.js";

const CLOSING = 8; // screen pixels from an outline's first or last point

export function gestureAt(editing, point, event, pixel) {
  const { object, photo, sketch } = editing, spot = inPhoto(point, photo);
  const isNegative = event.altKey || event.button === 2;
  if (state.set.kind === "class" || editing.isHidden) return {};
  if (editing.placing) return always(() => editing.place([...spot, isNegative ? 1 : 2]));
  if (sketch) return isNegative ? { click: () => editing.remove() } : always((end = point) => continueSketch(editing, end, pixel));

  const handle = handleAt(handlesOf(object, photo, pixel, state.set.kind), point, pixel);
  if (handle && isNegative && handle.remove) return { click: () => editing.change(handle.remove) };
  if (editing.tool === "wand" && object && (isNegative || event.shiftKey)) {
    const { box, clicks } = object.prompt ?? { box: object.box, clicks: [] };
    return { click: () => editing.outline({ box, clicks: [...clicks, [...spot, isNegative ? 0 : 1]] }, object) };
  }
  if (handle) return changing(editing, (end) => handle.drag(minus(end, point)));
  const click = () => event.button === 0 && clickAt(editing, point, event.shiftKey);
  if (object && !event.shiftKey && contains(object, point)) {
    return { ...changing(editing, (end) => shifted(object, minus(end, point), photo)), click };
  }
  return { ...drawing(editing, editing.tool === "rotated" ? point : spot, pixel), click };
}

/** For a click that counts even if the pointer slipped. */
const always = (act) => ({ click: () => act(), drop: act });

const changing = (editing, objectAt) => ({
  drag: (end) => editing.set({ preview: objectAt(end) }),
  drop: (end) => editing.change(() => objectAt(end)),
});

function drawing(editing, start, pixel) {
  const { tool, photo } = editing;
  const drop = (end) => {
    const box = boxAround([start, inPhoto(end, photo)]);
    if (distance(start, end) < CLOSING * pixel) editing.set({ sketch: null });
    else if (tool === "box") editing.add({ box });
    else if (tool === "wand") editing.outline({ box, clicks: [] });
    else editing.set({ sketch: [start, tool === "mask" ? inPhoto(end, photo) : end] });
  };
  return { drag: () => editing.sketch || editing.set({ sketch: [start], selected: -1 }), drop };
}

function continueSketch(editing, point, pixel) {
  const { sketch, photo } = editing;
  if (editing.tool === "rotated") {
    const corners = rectangleOn(sketch[0], sketch[1], point);
    return editing.add({ corners, box: boxAround(corners) });
  }
  if ([sketch[0], sketch.at(-1)].some((end) => distance(end, point) < CLOSING * pixel)) return editing.closeOutline();
  return editing.set({ sketch: [...sketch, inPhoto(point, photo)] });
}

/** With `isForced`, a new shape starts even on top of another. */
function clickAt(editing, point, isForced) {
  const { objects, ghosts, tool, photo } = editing, spot = inPhoto(point, photo);
  const row = isForced ? -1 : rowAt([...objects, ...ghosts], point);
  if (row >= objects.length) return editing.add(ghosts[row - objects.length]);
  if (row >= 0 || distance(spot, point) > 0) return editing.select(row);
  if (tool === "wand") return editing.outline({ clicks: [[...spot, 1]] });
  return editing.set({ selected: -1, sketch: tool === "mask" ? [spot] : null });
}
