// What can be dragged on the selected object. Each handle says what the object becomes.
import { add, cornersOf, distance, gripPoint, inPhoto, middle, minus, stretched, turned, withArea, withKeypoint } from "./geometry.js";

const CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]], SIDES = [[0, -1], [1, 0], [0, 1], [-1, 0]];
const [REACH, APART, ROOMY, ARM] = [8, 9, 28, 26]; // screen pixels

function frameHandles(object, size, pixel) {
  const pad = object.polygons ? APART * pixel : 0; // clear of the outline's own points
  const corners = object.corners ?? cornersOf(object.box.map((value, place) => value + (place < 2 ? -pad : pad)));
  const hasRoom = ([across]) => !object.polygons && distance(corners[0], corners[across ? 3 : 1]) > ROOMY * pixel;
  const cursor = ([across, down]) => (object.corners ? "grab" : `${!down ? "ew" : !across ? "ns" : across === down ? "nwse" : "nesw"}-resize`);
  return [...CORNERS, ...SIDES.filter(hasRoom)].map((grip) => ({
    kind: "grip",
    point: gripPoint(corners, grip),
    cursor: cursor(grip),
    drag: (step) => stretched(object, grip, step, size),
  }));
}

function turnHandle(object, pixel) {
  const corners = object.corners ?? cornersOf(object.box);
  const centre = middle(corners[0], corners[2]), top = gripPoint(corners, [0, -1]);
  const point = add(top, minus(top, centre), (ARM * pixel) / distance(top, centre));
  const angle = (to) => Math.atan2(...minus(to, centre).reverse());
  return { kind: "turn", point, cursor: "grab", drag: (step) => turned(object, angle(add(point, step)) - angle(point)) };
}

/** Of points that crowd together, the rest appear on zooming in. */
function outlineHandles(object, size, pixel) {
  return object.polygons.flatMap((ring, part) => {
    const spliced = (...edit) => withArea(object, { polygons: object.polygons.with(part, ring.toSpliced(...edit)) });
    let last = null;
    return ring.flatMap((point, place) => {
      const handles = [], next = ring[(place + 1) % ring.length], between = middle(point, next);
      if (!last || distance(point, last) > APART * pixel) {
        last = point;
        const drag = (step) => spliced(place, 1, inPhoto(add(point, step), size));
        handles.push({ kind: "vertex", point, drag, remove: ring.length > 3 && (() => spliced(place, 1)) });
      }
      if (distance(point, next) > ROOMY * pixel) {
        handles.push({ kind: "between", point: between, drag: (step) => spliced(place + 1, 0, inPhoto(add(between, step), size)) });
      }
      return handles;
    });
  });
}

function keypointHandles(object, size) {
  return Object.entries(object.keypoints ?? {}).map(([name, [x, y, visibility]]) => ({
    kind: "keypoint",
    point: [x, y],
    drag: (step) => withKeypoint(object, name, [...inPhoto(add([x, y], step), size), visibility]),
    remove: () => withKeypoint(object, name, null),
  }));
}

/** `pixel` is the width of one of the screen's, in the photo's. */
export function handlesOf(object, size, pixel, kind) {
  if (!object?.box) return [];
  const turns = object.corners || (kind === "rotated" && !object.polygons);
  return [
    ...keypointHandles(object, size),
    ...(object.polygons ? outlineHandles(object, size, pixel) : []),
    ...frameHandles(object, size, pixel),
    ...(turns ? [turnHandle(object, pixel)] : []),
  ];
}

export function handleAt(handles, point, pixel) {
  const near = handles.filter((handle) => distance(handle.point, point) < REACH * pixel);
  return near.sort((a, b) => distance(a.point, point) - distance(b.point, point))[0];
}
