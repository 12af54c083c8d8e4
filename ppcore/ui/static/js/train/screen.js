// Train: start a run, and watch it.
import { get, post } from "../api.js";
import { useAnswer } from "../hooks.js";
import { refreshWhenSaved, unsaved } from "../label/documents.js";
import { Problems } from "../photos/screen.js";
import { html, useEffect, useState } from "../preact.js";
import { go, loadSet, recall, remember, route, state, told } from "../state.js";
import { t } from "../text.js";
import { Choice, Command, Empty, Notice } from "../widgets.js";
import { isBusy, Run, StateBadge } from "./run.js";

const FEW = 30; // labelled photos

function sizeOf(config) {
  if (config.endsWith("_n")) return [t("Small"), t("For boards and video")];
  if (config.endsWith("_l")) return [t("Large"), t("Needs more time")];
  return config.startsWith("quick") ? [t("Standard"), t("A good start")] : [config.split(/[\\/]/).at(-1), t("Your config")];
}

function NewRun({ configs, runs, onStart }) {
  const { splits, counts, problems } = state.set;
  const usual = configs.find((each) => !/_[nl]$/.test(each)) ?? configs[0];
  const config = configs.includes(recall("config")) ? recall("config") : usual;
  const [minutes, setMinutes] = useState(recall("minutes", 15));
  const { answer: command } = useAnswer(() => (minutes > 0 ? get("command", { config, minutes }) : ""), [config, minutes, runs.length]);
  const labelled = counts.all - counts.unlabelled, errors = problems.filter((each) => each.severity === "error");
  const start = () => (remember("minutes", minutes), told(post("runs", { config, minutes }).then(onStart)));
  const isReady = labelled > 0 && !errors.length && minutes > 0 && !runs.some(isBusy) && !unsaved().length;
  return html`<section class="panel stack">
    <h2>${t("Train a model")}</h2>
    <p class="muted">${t("It learns from {train} photos, and is scored on {val} others.", { train: splits.train ?? 0, val: splits.val ?? 0 })}
      ${splits.val < FEW && ` ${t("So few give only a rough score.")}`}</p>
    ${labelled < FEW && counts.unlabelled > 0 && html`<${Notice} tone="warn">
      <span class="grow">${t("Label at least {count} photos for a first model.", { count: FEW })}</span>
      <button onClick=${() => go("label")}>${t("Label photos")}</button>
    <//>`}
    ${labelled > 0 && html`<${Problems} problems=${errors} />`}
    <div class="stack tight">
      <h3>${t("Size")}</h3>
      <div class="options">${configs.map((each) => html`<button aria-pressed=${each === config} onClick=${() => remember("config", each)}>
        <b class="clipped">${sizeOf(each)[0]}</b><span class="muted">${sizeOf(each)[1]}</span>
      </button>`)}</div>
    </div>
    <div class="stack tight">
      <h3>${t("Minutes")}</h3>
      <div class="row">
        <${Choice} label=${t("Usual lengths")} options=${[5, 15, 30, 60].map((each) => [each, each])} value=${minutes} onChange=${setMinutes} />
        <input type="number" min="0" step="any" aria-label=${t("Minutes")} value=${minutes} onInput=${({ target }) => setMinutes(target.valueAsNumber)} />
      </div>
    </div>
    ${command && html`<${Command} text=${command} />`}
    <button class=${runs.length ? "" : "primary"} disabled=${!isReady} onClick=${start}>${t("Start training")}</button>
  </section>`;
}

export function TrainScreen() {
  useEffect(() => void refreshWhenSaved(true), []);
  const { answer, error, reload } = useAnswer(() => get("runs"), [state.set.kind], ({ runs }) => runs.some(isBusy) && 1000);
  const { runs = [], configs } = answer ?? {}, shown = runs.find((run) => run.name === route()[1]) ?? runs[0];
  useEffect(() => void loadSet(), [runs.some(isBusy)]); // a model may have become ready
  if (!answer) return html`<main class="page">${error && html`<${Notice} tone="bad">${error.message}<//>`}</main>`;
  return html`<main class="page train">
    <div class="stack">
      <${NewRun} configs=${configs} runs=${runs} onStart=${(name) => (go("train", name), reload())} />
      ${runs.length > 1 && html`<section class="panel list">
        <h3>${t("Runs")}</h3>
        ${runs.map((run) => html`<button aria-pressed=${run === shown} onClick=${() => go("train", run.name)}>
          <span class="grow clipped">${run.name}</span><span class="count">${run.result?.toFixed(3)}</span><${StateBadge} run=${run} />
        </button>`)}
      </section>`}
    </div>
    ${shown
      ? html`<${Run} run=${shown} onChange=${reload} />`
      : html`<${Empty} title=${t("No runs yet")}><p class="muted">${t("A run's curves appear here as it learns.")}</p><//>`}
  </main>`;
}
