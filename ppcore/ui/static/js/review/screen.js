// Review: what a model makes of the labels, how it compares, and shipping it.
import { html, useEffect } from "../preact.js";
import { go, loadSet, route, state } from "../state.js";
import { t } from "../text.js";
import { Choice, Empty, Select } from "../widgets.js";
import { Compare } from "./compare.js";
import { Export } from "./export.js";
import { Mistakes } from "./mistakes.js";
import { TryPhoto } from "./try.js";

const tabs = () => ({
  mistakes: [t("Mistakes"), Mistakes],
  compare: [t("Compare"), Compare],
  try: [t("Try a photo"), TryPhoto],
  export: [t("Export"), Export],
});

export function ReviewScreen() {
  useEffect(() => void loadSet(), []);
  const { models } = state.set, [, named, chosen] = route();
  const model = models.includes(named) ? named : models[0], tab = Object.hasOwn(tabs(), chosen) ? chosen : "mistakes";
  if (!model) {
    return html`<main><${Empty} title=${t("There is no model yet")}>
      <p class="muted">${t("A trained model shows which labels are likely to be wrong.")}</p>
      <button class="primary" onClick=${() => go("train")}>${t("Train a model")}</button>
    <//></main>`;
  }
  return html`<main class="column">
    <div class="toolbar review">
      <${Select} label=${t("Model")} options=${models.map((name) => [name, name])} value=${model} onChange=${(name) => go("review", name, tab)} />
      <${Choice} label=${t("Review")} options=${Object.entries(tabs()).map(([name, [title]]) => [name, title])} value=${tab}
        onChange=${(name) => go("review", model, name)} />
    </div>
    <${tabs()[tab][1]} key=${model} model=${model} />
  </main>`;
}
