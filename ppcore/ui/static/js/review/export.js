// From a model to a bundle that runs without Paddle.
import { get, modelPath, post } from "../api.js";
import { useAnswer } from "../hooks.js";
import { html } from "../preact.js";
import { told } from "../state.js";
import { t } from "../text.js";
import { Command, Notice, Spinner } from "../widgets.js";

export function Export({ model }) {
  const path = `${modelPath(model)}/export`;
  const { answer, error, reload } = useAnswer(() => get(path), [], ({ state }) => state === "running" && 1000);
  if (!answer) return error && html`<div class="page"><${Notice} tone="bad">${error.message}<//></div>`;
  const { state, command, bundle, serve, log } = answer;
  return html`<div class="page"><section class="panel stack narrow">
    <h2>${t("Export this model")}</h2>
    <p class="muted">${t("A bundle holds the model as ONNX, runs without Paddle, and is checked against the trained model.")}</p>
    <${Command} text=${command} />
    ${state === "failed" && html`<div class="log bad" role="alert"><pre>${log}</pre></div>`}
    ${state === "finished"
      ? html`<${Notice} tone="good">${t("Wrote {path}", { path: bundle })}<//>
          <h3>${t("Use it from Python")}</h3>
          <${Command} text=${`import ppcore\nfound = ppcore.load(${JSON.stringify(bundle)}).predict("photo.jpg")`} />
          <h3>${t("Or serve it over HTTP")}</h3>
          <${Command} text=${serve} />`
      : html`<div class="row"><button class="primary" disabled=${state === "running"} onClick=${() => told(post(path)).then(reload)}>
          ${state === "running" ? html`<${Spinner} />${t("Exporting…")}` : t("Write the bundle")}
        </button></div>`}
  </section></div>`;
}
