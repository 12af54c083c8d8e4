// The small controls that every screen uses.
import { Icon } from "./icons.js";
import { html, useLayoutEffect, useRef } from "./preact.js";
import { colourOf, toast } from "./state.js";
import { t } from "./text.js";

export const Key = ({ name }) => html`<kbd aria-hidden="true">${name}</kbd>`;
export const Swatch = ({ name }) => html`<span class="swatch" style=${{ background: colourOf(name) }} />`;
export const Spinner = () => html`<span class="spinner" />`;

export function IconButton({ icon, label, shortcut, ...rest }) {
  return html`<button class="plain square" aria-label=${label} title=${shortcut ? `${label} (${shortcut})` : label} ...${rest}>
    <${Icon} name=${icon} />
  </button>`;
}

/** One of a few `options`, each a value and its text. */
export function Choice({ label, options, value, onChange }) {
  return html`<div class="choice" role="group" aria-label=${label}>
    ${options.map(([own, text]) => html`<button aria-pressed=${own === value} onClick=${() => onChange(own)}>${text}</button>`)}
  </div>`;
}

export function Select({ label, options, value, onChange }) {
  const choose = ({ target }) => (onChange(target.value), target.blur());
  return html`<select aria-label=${label} value=${value} onChange=${choose}>
    ${options.map(([own, text]) => html`<option value=${own}>${text}</option>`)}
  </select>`;
}

/** A field that hands over its text on Enter, and is emptied. */
export function Entry({ label, onEnter, ...rest }) {
  const submit = (event) => {
    event.preventDefault();
    const field = event.target.elements[0], text = field.value.trim();
    field.value = "";
    if (text) onEnter(text, field);
  };
  const leave = (event) => event.key === "Escape" && event.target.blur();
  return html`<form onSubmit=${submit}>
    <input aria-label=${label} placeholder=${label} autocomplete="off" onKeyDown=${leave} ...${rest} />
  </form>`;
}

export function Dialog({ title, onClose, isWide, children }) {
  const ref = useRef();
  useLayoutEffect(() => {
    ref.current.showModal();
    if (!document.activeElement.matches("input")) ref.current.focus(); // or a stray Enter would press its first button
  }, []);
  const cancel = (event) => (event.preventDefault(), onClose());
  return html`<dialog ref=${ref} class=${isWide ? "wide" : ""} aria-label=${title} tabindex="-1" onCancel=${cancel}>
    <h2>${title}</h2>
    ${children}
    <div class="corner"><${IconButton} icon="close" label=${t("Close")} onClick=${onClose} /></div>
  </dialog>`;
}

export function Command({ text }) {
  const copy = () => navigator.clipboard.writeText(text).then(() => toast(t("Copied")));
  const words = text.split(/(\s)/).map((word) => (word.startsWith("-") ? html`<span class="whole">${word}</span>` : word));
  return html`<div class="command"><code>${words}</code><${IconButton} icon="copy" label=${t("Copy")} onClick=${copy} /></div>`;
}

export const Notice = ({ tone = "", children }) => html`<div class="notice ${tone}" role=${tone === "bad" ? "alert" : null}>${children}</div>`;

export function Empty({ title, children }) {
  return html`<div class="empty"><h2>${title}</h2>${children}</div>`;
}
