// Photos: the whole set, its filters and its classes.
import { get } from "../api.js";
import { useAnswer } from "../hooks.js";
import { refreshWhenSaved } from "../label/documents.js";
import { html, useEffect, useState } from "../preact.js";
import { changeSet, go, NO_FILTER, state, told, update } from "../state.js";
import { t } from "../text.js";
import { Choice, Empty, Notice, Select } from "../widgets.js";
import { Classes } from "./classes.js";
import { Grid } from "./grid.js";
import { chooseKind, kinds } from "./welcome.js";
import { WriteDialog } from "./write.js";

const filters = () => ({
  all: t("All photos"),
  unlabelled: t("No labels yet"),
  unreviewed: t("Unreviewed"),
  reviewed: t("Reviewed"),
  problems: t("Problems"),
  errors: t("Model's errors"),
  conflicts: t("Conflicts"),
});

const splitNames = () => ({ train: t("Training"), val: t("Validation"), test: t("Test") });

const setFilter = (changes) => update({ filter: { ...state.filter, ...changes }, queue: null });

function Sidebar({ onWrite }) {
  const { set, filter } = state;
  const isShown = ([name]) => name !== "conflicts" || set.counts.conflicts || filter.show === name;
  return html`<aside>
    <section class="list">
      ${Object.entries(filters()).filter(isShown).map(([name, text]) => html`
        <button aria-pressed=${filter.show === name} onClick=${() => setFilter({ show: name })}>
          <span class="grow">${text}</span>
          <span class="count">${name === "errors" && !set.has_review ? "–" : set.counts[name].toLocaleString()}</span>
        </button>`)}
    </section>
    <${Classes} chosen=${filter.label} onChoose=${(label) => setFilter({ label })} />
    <section class="stack tight last">
      <h3>${t("Labels")}</h3>
      <${Select} label=${t("Kind of label")} value=${set.kind} onChange=${(kind) => told(chooseKind(kind))}
        options=${Object.entries(kinds()).map(([name, [title]]) => [name, title])} />
      <button onClick=${onWrite}>${t("Write out the set…")}</button>
    </section>
  </aside>`;
}

export function Problems({ problems }) {
  return problems.map((problem) => html`<details class="notice ${problem.severity === "error" ? "bad" : "warn"}">
    <summary>${t(problem.summary)} (${problem.count})</summary>
    ${problem.places.map((place) => html`<p class="place">${place}</p>`)}
    <p>${t(problem.fix)}</p>
  </details>`);
}

function Notices() {
  const { set, filter } = state;
  if (filter.show === "problems") return html`<${Problems} problems=${set.problems.filter((each) => each.cause !== "unusable")} />`;
  if (!set.counts.conflicts) return null;
  return html`<${Notice} tone="warn">
    <span class="grow">${t("{count} photo that you edited has changed outside ppcore.|{count} photos that you edited have changed outside ppcore.", { count: set.counts.conflicts })}</span>
    ${filter.show === "conflicts"
      ? html`<button onClick=${() => changeSet("settle", { keep: "edit" })}>${t("Keep all my edits")}</button>
          <button onClick=${() => changeSet("settle", { keep: "file" })}>${t("Take all from the files")}</button>`
      : html`<button onClick=${() => setFilter({ ...NO_FILTER, show: "conflicts" })}>${t("Show them")}</button>`}
  <//>`;
}

function Nothing() {
  if (state.filter.show !== "errors" || state.set.has_review) {
    return html`<${Empty} title=${t("No photo fits these filters")}><button onClick=${() => setFilter(NO_FILTER)}>${t("Show all photos")}</button><//>`;
  }
  return html`<${Empty} title=${t("No model has looked at the photos yet")}>
    <button class="primary" onClick=${() => go("review")}>${t("Review with a model")}</button>
  <//>`;
}

export function PhotosScreen() {
  const { set, filter } = state;
  const [isWriting, setWriting] = useState(false);
  useEffect(() => void refreshWhenSaved(), []);
  const { answer: ids } = useAnswer(() => get("photos", filter), [filter, state.edition]);
  const open = (id) => (update({ queue: ids }), go("label", id));
  const next = () => (filter === NO_FILTER ? go("label") : open(ids[0]));
  const splits = Object.entries(splitNames()).filter(([name]) => set.splits[name]);
  return html`<main class="photos">
    <${Sidebar} onWrite=${() => setWriting(true)} />
    <div class="column">
      <div class="toolbar">
        <input type="search" aria-label=${t("Search by name")} placeholder=${t("Search by name")} value=${filter.search}
          onInput=${({ target }) => setFilter({ search: target.value })} />
        ${splits.length > 1 && html`<${Choice} label=${t("Split")} options=${[["", t("All")], ...splits]} value=${filter.split}
          onChange=${(split) => setFilter({ split })} />`}
        <span class="muted grow">${ids && t("{count} photo|{count} photos", { count: ids.length })}</span>
        <button class=${set.counts.unlabelled ? "primary" : ""} disabled=${!ids?.length} onClick=${next}>${t("Label photos")}</button>
        <button class=${set.counts.unlabelled ? "" : "primary"} onClick=${() => go("train")}>${t("Train a model")}</button>
      </div>
      <div class="notices"><${Notices} /></div>
      ${ids && (ids.length ? html`<${Grid} ids=${ids} onOpen=${open} />` : html`<${Nothing} />`)}
    </div>
    ${isWriting && html`<${WriteDialog} onClose=${() => setWriting(false)} />`}
  </main>`;
}
