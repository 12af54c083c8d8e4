// The frame around the four screens.
import { useEvent } from "./hooks.js";
import { Icon } from "./icons.js";
import { unsaved } from "./label/documents.js";
import { LabelScreen } from "./label/screen.js";
import { PhotosScreen } from "./photos/screen.js";
import { Welcome } from "./photos/welcome.js";
import { html, render } from "./preact.js";
import { ReviewScreen } from "./review/screen.js";
import { go, loadSet, onUpdate, refresh, route, state, update } from "./state.js";
import { language, t } from "./text.js";
import { TrainScreen } from "./train/screen.js";
import { IconButton, Spinner } from "./widgets.js";

const screens = () => ({
  photos: [t("Photos"), PhotosScreen],
  label: [t("Label"), LabelScreen],
  train: [t("Train"), TrainScreen],
  review: [t("Review"), ReviewScreen],
});

const theme = () => localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
const prefer = (key, value) => (localStorage.setItem(key, value), update());

function SaveState() {
  const waiting = unsaved(), stuck = waiting.find((each) => each.fault || each.conflict);
  if (stuck) {
    return html`<button class="saving bad" role="status" title=${stuck.fault} onClick=${() => go("label", stuck.id)}>
      <${Icon} name="warning" />${t("{count} photo is not saved|{count} photos are not saved", { count: waiting.length })}
    </button>`;
  }
  return html`<span class="saving" role="status">
    ${waiting.length ? html`<${Spinner} />${t("Saving…")}` : html`<${Icon} name="check" />${t("All saved")}`}
  </span>`;
}

function Header({ current }) {
  const open = (name) => (event) => (event.preventDefault(), go(name));
  return html`<header>
    <div class="row"><b class="brand">ppcore</b><span class="muted clipped" title=${state.set.folder}>${state.set.name}</span></div>
    <nav>
      ${state.set.kind && Object.entries(screens()).map(([name, [title]]) => html`
        <a href="#${name}" aria-current=${name === current ? "page" : null} onClick=${open(name)}>${title}</a>`)}
    </nav>
    <div class="row end">
      <${SaveState} />
      <button class="plain" onClick=${() => prefer("language", language() === "zh" ? "en" : "zh")}>
        ${language() === "zh" ? "English" : "中文"}
      </button>
      <${IconButton} icon="theme" label=${t("Light or dark")} onClick=${() => prefer("theme", theme() === "dark" ? "light" : "dark")} />
    </div>
  </header>`;
}

function App() {
  useEvent("popstate", () => update());
  useEvent("focus", () => refresh()); // label files may have been changed in another program
  useEvent("beforeunload", (event) => unsaved().length && event.preventDefault());
  // What was clicked must not keep the keyboard, or Enter would press it again.
  useEvent("click", (event) => event.detail && event.target.closest("button, a")?.blur());
  const current = Object.hasOwn(screens(), route()[0]) ? route()[0] : "photos";
  const Screen = state.set?.kind ? screens()[current][1] : Welcome;
  return html`
    ${state.set && html`<${Header} current=${current} /><${Screen} />`}
    ${state.toast && html`<div class="toast ${state.toast.isError ? "bad" : ""}" role="alert">${state.toast.message}</div>`}`;
}

onUpdate(() => {
  Object.assign(document.documentElement, { lang: language() === "zh" ? "zh-CN" : "en", className: theme() });
  document.title = state.set ? `${state.set.name} · ppcore` : "ppcore";
  render(html`<${App} />`, document.body);
});
loadSet();
