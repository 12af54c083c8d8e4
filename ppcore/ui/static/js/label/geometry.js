// Objects as values, in the photo's pixels. A point is [x, y], and a box is [x1, y1, x2, y2].

export const add = ([x, y], [dx, dy], times = 1) => [x + dx * times, y + dy * times];
export const minus = (a, b) => add(a, b, -1);
export const distance = (a, b) => Math.hypot(...minus(a, b));
export const middle = (a, b) => add(a, minus(b, a), 0.5);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const inPhoto = ([x, y], { width, height }) => [clamp(x, 0, width), clamp(y, 0, height)];

const dot = (a, b) => a[0] * b[0] + a[1] * b[1];
const unit = (vector) => add([0, 0], vector, 1 / (Math.hypot(...vector) || 1));
const area = ([x1, y1, x2, y2]) => Math.max(x2 - x1, 0) * Math.max(y2 - y1, 0);

export const cornersOf = ([x1, y1, x2, y2]) => [[x1, y1], [x2, y1], [x2, y2], [x1, y2]];
export const ringsOf = (object) => object.polygons ?? [object.corners ?? cornersOf(object.box)];

export function boxAround(points) {
  const widen = ([x1, y1, x2, y2], [x, y]) => [Math.min(x1, x), Math.min(y1, y), Math.max(x2, x), Math.max(y2, y)];
  return points.reduce(widen, [Infinity, Infinity, -Infinity, -Infinity]);
}

const shared = (a, b) => area([Math.max(a[0], b[0]), Math.max(a[1], b[1]), Math.min(a[2], b[2]), Math.min(a[3], b[3])]);
export const overlap = (a, b) => shared(a, b) / (area(a) + area(b) - shared(a, b) || 1);

/** The share of the smaller box that lies in the larger. */
export const nesting = (a, b) => shared(a, b) / (Math.min(area(a), area(b)) || 1);

const edgesOf = (ring) => ring.map((point, index) => [point, ring[(index + 1) % ring.length]]);

function encloses(ring, [x, y]) {
  const crosses = ([[ax, ay], [bx, by]]) => ay > y !== by > y && x < ax + ((y - ay) / (by - ay)) * (bx - ax);
  return edgesOf(ring).filter(crosses).length % 2 === 1;
}

export const contains = (object, point) => ringsOf(object).some((ring) => encloses(ring, point));

/** The row of the smallest object around a point, or -1. */
export function rowAt(objects, point) {
  const rows = [...objects.keys()].filter((row) => objects[row].box && contains(objects[row], point));
  return rows.sort((a, b) => area(objects[a].box) - area(objects[b].box))[0] ?? -1;
}

/** Whether it covers something of the photo, as the server requires. */
export function isSound(object, { width, height }) {
  const [x1, y1, x2, y2] = object.box;
  const spans = ([first, ...rest]) => edgesOf(rest.map((point) => minus(point, first))).some(([a, b]) => Math.abs(a[0] * b[1] - a[1] * b[0]) > 0.1);
  return Math.min(x2, width) - Math.max(x1, 0) >= 0.5 && Math.min(y2, height) - Math.max(y1, 0) >= 0.5 && ringsOf(object).some(spans);
}

/** With another area. Its pixels, and the clicks that it came from, no longer describe it. */
export function withArea(object, { polygons, corners, box }) {
  const around = box ?? boxAround(corners ?? polygons.flat());
  return { ...object, polygons, corners, box: around, mask: undefined, prompt: undefined };
}

function withAreaMoved(object, move) {
  const box = object.corners ? undefined : boxAround(cornersOf(object.box).map(move));
  return withArea(object, { box, polygons: object.polygons?.map((ring) => ring.map(move)), corners: object.corners?.map(move) });
}

export function withKeypoint(object, name, point) {
  const entries = Object.entries(object.keypoints ?? {}).filter(([own]) => own !== name);
  return { ...object, keypoints: Object.fromEntries(point ? [...entries, [name, point]] : entries) };
}

/** As far as the photo's edges let it go. Only a rotated box may reach past them. */
export function shifted(object, [dx, dy], size) {
  const centre = middle(object.box, object.box.slice(2));
  const [x1, y1, x2, y2] = object.corners ? [...centre, ...centre] : object.box;
  const step = [clamp(dx, -x1, size.width - x2), clamp(dy, -y1, size.height - y2)];
  const points = Object.entries(object.keypoints ?? {}).map(([name, point]) => [name, [...inPhoto(add(point, step), size), point[2]]]);
  return { ...withAreaMoved(object, (point) => add(point, step)), keypoints: Object.fromEntries(points) };
}

/** With the sides of its box that `grip` names moved: -1 is the left or the top, 1 the other, 0 neither. */
export function stretched(object, grip, step, size) {
  if (object.corners) return stretchedAlongSides(object, grip, step);
  const [low, high] = [object.box.slice(0, 2), object.box.slice(2)];
  const end = (point, side) => inPhoto(add(point, step.map((value, axis) => (grip[axis] === side ? value : 0))), size);
  const [newLow, newHigh] = [end(low, -1), end(high, 1)];
  const share = (point, axis) => (point[axis] - low[axis]) / (high[axis] - low[axis]);
  return withAreaMoved(object, (point) => [0, 1].map((axis) => newLow[axis] + share(point, axis) * (newHigh[axis] - newLow[axis])));
}

const GRIPS_OF_CORNERS = [[-1, -1], [1, -1], [1, 1], [-1, 1]];

function stretchedAlongSides(object, grip, step) {
  const [first, second, , last] = object.corners;
  const sides = [unit(minus(second, first)), unit(minus(last, first))];
  const move = (corner, place) =>
    sides.reduce((point, side, axis) => (grip[axis] === GRIPS_OF_CORNERS[place][axis] ? add(point, side, dot(step, side)) : point), corner);
  return withArea(object, { corners: object.corners.map(move) });
}

/** Where a grip lies on four corners. */
export function gripPoint([first, second, , last], [across, down]) {
  return add(add(first, minus(second, first), (across + 1) / 2), minus(last, first), (down + 1) / 2);
}

/** Clockwise about its centre, as a rotated box. */
export function turned(object, radians) {
  const corners = object.corners ?? cornersOf(object.box), centre = middle(corners[0], corners[2]);
  const [cos, sin] = [Math.cos(radians), Math.sin(radians)];
  const turn = ([x, y]) => add(centre, [x * cos - y * sin, x * sin + y * cos]);
  return withArea(object, { corners: corners.map((corner) => turn(minus(corner, centre))) });
}

/** The rectangle that has this side, and reaches as far as `point`. */
export function rectangleOn(start, end, point) {
  const [x, y] = unit(minus(end, start)), normal = [-y, x], depth = dot(minus(point, end), normal);
  return [start, end, add(end, normal, depth), add(start, normal, depth)];
}
