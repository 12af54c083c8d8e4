// One run: how far it is, its curves, and what can be done with it.
import { post } from "../api.js";
import { html } from "../preact.js";
import { go, state, told } from "../state.js";
import { clock, moment, t } from "../text.js";
import { Command, Notice, Spinner } from "../widgets.js";
import { Chart } from "./chart.js";

export const isBusy = (run) => ["running", "stopping"].includes(run.state);

export const scoreTitle = (name) => (name === "accuracy" ? t("Accuracy") : (name ?? t("Score")).replace("_", " "));

export function StateBadge({ run }) {
  const [text, tone] = {
    running: [t("In progress"), "active"],
    stopping: [t("Stopping…"), "warn"],
    stopped: [t("Stopped"), "warn"],
    failed: [t("Failed"), "bad"],
    finished: [t("Finished"), "good"],
  }[run.state];
  return html`<span class="badge ${tone}">${text}</span>`;
}

export function Run({ run, onChange }) {
  const path = `runs/${encodeURIComponent(run.name)}`, seconds = run.minutes * 60;
  const send = (action) => () => told(post(`${path}/${action}`)).then(onChange);
  const isFinished = run.state === "finished";
  return html`<section class="panel stack" aria-label=${run.name}>
    <div class="row">
      <h2>${run.name}</h2><${StateBadge} run=${run} />
      <span class="muted grow">${run.config} · ${moment(run.started * 1000)}</span>
      ${run.state === "running" && html`<button onClick=${send("stop")}>${t("Stop")}</button>`}
      ${["stopped", "failed"].includes(run.state) && html`<button class="primary" onClick=${send("resume")}>${t("Resume")}</button>`}
      ${isFinished && run.has_report && html`<a class="button" href="api/${path}/report" target="_blank">${t("Report")}</a>`}
      ${isFinished && html`<button class="primary" onClick=${() => go("review", run.name)}>${t("Review its mistakes")}</button>`}
    </div>
    ${!isFinished && html`<div class="row">
      <progress class="grow" max=${seconds} value=${run.seconds} />
      ${isBusy(run) && !run.loss.length
        ? html`<${Spinner} /><span class="muted">${t("Getting ready…")}</span>`
        : html`<span class="count">${clock(run.seconds)} / ${clock(seconds)}</span>`}
    </div>`}
    <div class="pair">
      <${Chart} title=${t("Loss")} points=${run.loss} seconds=${seconds} />
      <${Chart} title=${t("{score} on photos that it does not learn", { score: scoreTitle(run.score_name) })} points=${run.score} seconds=${seconds} top=${1} hasDots
        waiting=${run.minutes < 10 ? t("A short run is scored at its end.") : t("Not scored yet.")} />
    </div>
    ${isFinished && state.set.counts.unlabelled > 0 && html`<${Notice}>
      <span class="grow">${t("{count} photo has no labels yet.|{count} photos have no labels yet.", { count: state.set.counts.unlabelled })}</span>
      <button onClick=${() => go("label")}>${t("Label with a model's drafts")}</button>
    <//>`}
    <${Command} text=${run.command} />
    ${isBusy(run) && html`<p class="muted">${t("The run goes on if you close this page or stop ppcore ui. You can label meanwhile.")}</p>`}
    <details open=${run.state === "failed"}><summary>${t("Log")}</summary><div class="log"><pre>${run.log}</pre></div></details>
  </section>`;
}
