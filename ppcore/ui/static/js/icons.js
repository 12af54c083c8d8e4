import { html } from "./preact.js";

const PATHS = {
  box: "M4 5h12v10H4z",
  mask: "M4 8l5-5 7 3-1 9-8 2z",
  rotated: "M8 3l9 6-5 8-9-6z",
  keypoints: "M3.5 15a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0M8 5a1.5 1.5 0 1 0 3 0A1.5 1.5 0 1 0 8 5M14 12a1.5 1.5 0 1 0 3 0 1.5 1.5 0 1 0-3 0M5.7 13.5l3.1-7M10.5 6.2l4 4.6",
  class: "M3 4h7l7 7-6 6-8-8zM7 7.5v.01",
  wand: "M3 17l8-8M13 3v2.5M17 7h-2.5M16 4l-1.5 1.5M9.5 4.5l.5 1M15.5 10.5l-1-.5",
  undo: "M7 4L3 8l4 4M3 8h9a4 4 0 0 1 0 8H8",
  redo: "M13 4l4 4-4 4M17 8H8a4 4 0 0 0 0 8h4",
  fit: "M3 7V3h4M13 3h4v4M17 13v4h-4M7 17H3v-4",
  left: "M12 4l-6 6 6 6",
  right: "M8 4l6 6-6 6",
  check: "M4 10.5l4 4 8-9",
  close: "M5 5l10 10M15 5L5 15",
  plus: "M10 4v12M4 10h12",
  pencil: "M4 16l1-4 8-8 3 3-8 8z",
  warning: "M10 3l8 14H2zM10 8v4M10 14.5v.01",
  history: "M3 10a7 7 0 1 0 14 0 7 7 0 1 0-14 0M10 6v4l3 2",
  keys: "M2 5h16v10H2zM5.5 8.5h.01M8.5 8.5h.01M11.5 8.5h.01M14.5 8.5h.01M7 12h6",
  theme: "M16 12A7 7 0 0 1 8 3.5a7 7 0 1 0 8 8.5z",
  copy: "M7 7h10v10H7zM4 13H3V3h10v1",
};

export const Icon = ({ name }) => html`<svg class="icon" viewBox="0 0 20 20" aria-hidden="true"><path d=${PATHS[name]} /></svg>`;
