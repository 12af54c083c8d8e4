// A grid of any length. Only the rows in view exist, and only their photos are asked for.
import { get, thumbnailUrl } from "../api.js";
import { useSize } from "../hooks.js";
import { Icon } from "../icons.js";
import { Picture } from "../label/shapes.js";
import { html, useEffect, useLayoutEffect, useState } from "../preact.js";
import { state, told } from "../state.js";
import { t } from "../text.js";
import { Swatch } from "../widgets.js";

const [LEAST_WIDTH, GAP, MARGIN, CAPTION] = [168, 12, 16, 32];
const SETTLING = 40; // milliseconds, so that what flies past in scrolling is not fetched

let left = { filter: null, top: 0 }; // where the grid was, for coming back to it

function Card({ card, onOpen }) {
  if (!card) return html`<div class="card" />`;
  const isFaulty = card.status === "conflict" || card.problems.length > 0;
  const [label] = state.set.kind === "class" ? card.objects.map((each) => each.label) : [];
  return html`<button class="card" title=${[card.name, ...card.problems.map((each) => t(each))].join("\n")} onClick=${() => onOpen(card.id)}>
    <${Picture} ...${card} source=${thumbnailUrl(card)} isBare isDraft=${card.status === "model-labelled"} />
    ${label && html`<span class="chip"><${Swatch} name=${label} />${label}</span>`}
    <span class="caption">
      <span class="clipped grow">${card.name.split("/").at(-1)}</span>
      ${isFaulty && html`<span class="warn"><${Icon} name="warning" /></span>`}
      ${card.status === "reviewed" && html`<span class="good" title=${t("Reviewed")}><${Icon} name="check" /></span>`}
    </span>
  </button>`;
}

export function Grid({ ids, onOpen }) {
  const [ref, { width, height }] = useSize();
  const [top, setTop] = useState(0);
  const [cards, setCards] = useState({});
  const columns = Math.max(Math.floor((width - 2 * MARGIN + GAP) / (LEAST_WIDTH + GAP)), 1);
  const rowHeight = Math.round(0.8 * ((width - 2 * MARGIN + GAP) / columns - GAP)) + CAPTION;
  const pitch = Math.max(rowHeight + GAP, 1);
  const firstRow = Math.max(Math.floor(top / pitch) - 1, 0);
  const shown = width ? ids.slice(firstRow * columns, (Math.ceil((top + height) / pitch) + 1) * columns) : [];

  useLayoutEffect(() => {
    if (width) ref.current.scrollTop = left.filter === state.filter ? left.top : 0;
  }, [width > 0, state.filter]);
  useEffect(() => {
    let isCurrent = true;
    const load = () => told(get("cards", { ids: shown }).then((found) => isCurrent && setCards(found)));
    const timer = shown.length && setTimeout(load, SETTLING);
    return () => ((isCurrent = false), clearTimeout(timer));
  }, [shown.join(), state.edition]);

  const scroll = ({ target }) => setTop((left = { filter: state.filter, top: target.scrollTop }).top);
  const layout = {
    height: `${Math.ceil(ids.length / columns) * pitch + MARGIN}px`,
    padding: `${firstRow * pitch + 2}px ${MARGIN}px 0`,
    gap: `${GAP}px`,
    gridTemplateColumns: `repeat(${columns}, minmax(0, 1fr))`,
    gridAutoRows: `${rowHeight}px`,
  };
  return html`<div class="scroller" ref=${ref} onScroll=${scroll}>
    <div class="grid" style=${layout}>${shown.map((id) => html`<${Card} key=${id} card=${cards[id]} onOpen=${onOpen} />`)}</div>
  </div>`;
}
