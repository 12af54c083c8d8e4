// A photo that can be zoomed and panned, under a layer of shapes.
import { imageUrl } from "../api.js";
import { useEvent, useSize } from "../hooks.js";
import { html, useRef, useState } from "../preact.js";
import { add, clamp, distance, minus } from "./geometry.js";

const MARGIN = 28; // screen pixels around a fitted photo
export const FITTED = { zoom: 1, centre: null };

export function zoomed(view, factor, photo, around) {
  const zoom = clamp(view.zoom * factor, 1, 80), centre = view.centre ?? [photo.width / 2, photo.height / 2];
  const fixed = around ?? centre;
  return zoom === 1 ? FITTED : { zoom, centre: add(fixed, minus(centre, fixed), view.zoom / zoom) };
}

/** The view in which a box is large enough to judge, with some of what is around it. */
export function viewOf([x1, y1, x2, y2], photo) {
  const zoom = Math.min(photo.width / (x2 - x1) / 3, photo.height / (y2 - y1) / 3, 4);
  if (zoom < 1.3) return FITTED;
  const within = (middle, side) => clamp(middle, side / zoom / 2, side - side / zoom / 2);
  return { zoom, centre: [within((x1 + x2) / 2, photo.width), within((y1 + y2) / 2, photo.height)] };
}

/**
 * `draw(pixel, pointer)` gives the shapes and the cursor. `onPress(point, event, pixel)` may return a gesture:
 * `drag(point)` follows the pointer, and then either `drop(point)` or, if it hardly moved, `click()` is called.
 */
export function Stage({ photo, view, onView, draw, onPress, label }) {
  const [ref, room] = useSize();
  const [pointer, setPointer] = useState(null);
  const press = useRef(null), holdsSpace = useRef(false);
  const fit = Math.min((room.width - 2 * MARGIN) / photo.width, (room.height - 2 * MARGIN) / photo.height);
  const scale = Math.max(fit, 1e-3) * view.zoom, centre = view.centre ?? [photo.width / 2, photo.height / 2];
  const [left, top] = add([room.width / 2, room.height / 2], centre, -scale);

  const onScreen = (event) => [event.clientX, event.clientY];
  const pointOf = (event) => {
    const { x, y } = ref.current.getBoundingClientRect();
    return minus(onScreen(event), [x + left, y + top]).map((value) => value / scale);
  };
  const down = (event) => {
    event.preventDefault();
    document.activeElement.blur();
    ref.current.setPointerCapture(event.pointerId);
    const start = onScreen(event), pans = event.button !== 0 || holdsSpace.current || !onPress;
    const pan = (_, now) => onView({ ...view, centre: add(centre, minus(start, now), 1 / scale) });
    const gesture = holdsSpace.current || event.button === 1 ? {} : onPress?.(pointOf(event), event, 1 / scale);
    press.current = { start, gesture: pans ? { click: gesture?.click, drag: pan } : gesture };
  };
  const move = (event) => {
    setPointer(pointOf(event));
    if (!press.current) return;
    press.current.hasMoved ||= distance(press.current.start, onScreen(event)) > 3;
    if (press.current.hasMoved) press.current.gesture?.drag?.(pointOf(event), onScreen(event));
  };
  const up = (event) => {
    const { gesture, hasMoved } = press.current ?? {};
    press.current = null;
    if (hasMoved) gesture?.drop?.(pointOf(event));
    else gesture?.click?.();
  };
  const wheel = (event) => {
    event.preventDefault();
    const rate = event.deltaMode ? 0.06 : event.ctrlKey ? 0.01 : 0.002; // lines, a pinch, or pixels
    onView(zoomed(view, Math.exp(clamp(-event.deltaY * rate, -0.5, 0.5)), photo, pointOf(event)));
  };
  for (const name of ["keydown", "keyup"]) {
    useEvent(name, (event) => event.key === " " && (holdsSpace.current = name === "keydown"));
  }

  const { shapes, cursor = "grab" } = draw(1 / scale, pointer);
  const place = { left: `${left}px`, top: `${top}px`, width: `${photo.width * scale}px`, height: `${photo.height * scale}px` };
  return html`<div class="stage" ref=${ref} style=${{ cursor }} onPointerDown=${down} onPointerMove=${move} onPointerUp=${up}
    onPointerLeave=${() => setPointer(null)} onWheel=${wheel} onContextMenu=${(event) => event.preventDefault()}>
    <img key=${photo.id} src=${imageUrl(photo)} alt=${photo.name} class=${scale > 5 ? "pixelated" : ""} style=${place} />
    <svg><g transform="translate(${left} ${top}) scale(${scale})">${shapes}</g></svg>
    ${label && html`<span class="chip">${label}</span>`}
  </div>`;
}
