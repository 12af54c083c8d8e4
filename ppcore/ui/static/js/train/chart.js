import { useSize } from "../hooks.js";
import { html } from "../preact.js";
import { clock } from "../text.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [40, 18, 10, 24];

/** A round number from `value` up. */
function ceiling(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return [1, 2, 4, 6, 8, 10].map((each) => each * power).find((each) => each >= value);
}

/** `points` of [seconds, value] over a run of `seconds`. */
export function Chart({ title, points, seconds, top, hasDots, waiting }) {
  const [ref, { width, height }] = useSize();
  const high = top ?? ceiling(Math.max(...points.map(([, value]) => value), 0)), end = Math.max(seconds, points.at(-1)?.[0] ?? 0);
  const x = (time) => LEFT + (time / end) * (width - LEFT - RIGHT);
  const y = (value) => TOP + (1 - value / high) * (height - TOP - BOTTOM);
  const line = points.map(([time, value]) => [x(time), y(value)]).join(" ");
  return html`<figure class="chart">
    <figcaption><b>${title}</b><span class="count">${points.at(-1)?.[1].toFixed(3)}</span></figcaption>
    <div ref=${ref}>${width > 0 && html`<svg role="img" aria-label=${title}>
      ${[0, 0.5, 1].map((share) => html`
        <path class="rule" d="M${LEFT} ${y(share * high)}H${width - RIGHT}" />
        <text x=${LEFT - 8} y=${y(share * high) + 4} text-anchor="end">${Number((share * high).toPrecision(3))}</text>
        <text x=${x(share * end)} y=${height - 4} text-anchor="middle">${clock(share * end)}</text>`)}
      ${!points.length && html`<text x=${x(end / 2)} y=${y(0.75 * high)} text-anchor="middle">${waiting}</text>`}
      <polyline points=${line} />
      ${(hasDots || points.length === 1) && points.map(([time, value]) => html`<circle cx=${x(time)} cy=${y(value)} r="3" />`)}
    </svg>`}</div>
  </figure>`;
}
