// The page's words. English is written in place, and is the key to the Chinese.
import { CHINESE } from "./chinese.js";

export const language = () => localStorage.getItem("language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** The text in the page's language, with each {name} filled in. A count of one takes the part before a |. */
export function t(english, values = {}) {
  const forms = english.split("|");
  const text = (language() === "zh" && CHINESE[english]) || forms.at(values.count === 1 ? 0 : -1);
  return text.replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString());
}

export const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
export const moment = (time) => new Date(time).toLocaleString(language(), { dateStyle: "medium", timeStyle: "short" });
