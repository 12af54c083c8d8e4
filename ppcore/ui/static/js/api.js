// Requests to the server. Their paths are relative, and so carry the link's token.
import { t } from "./text.js";

async function request(method, path, body, signal) {
  const isFile = body instanceof Blob;
  const headers = { "Content-Type": isFile ? "application/octet-stream" : "application/json" };
  let response, text;
  try {
    response = await fetch(`api/${path}`, { method, headers, signal, body: isFile ? body : JSON.stringify(body) });
    text = await response.text();
  } catch (error) {
    if (error.name === "AbortError") throw error;
    throw Object.assign(new Error(t("ppcore ui is not answering. Is it still running?")), { status: 503 });
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  if (response.ok) return JSON.parse(text);
  throw Object.assign(new Error((isJson && JSON.parse(text).error) || text), { status: response.status });
}

export const get = (path, query) => request("GET", query ? `${path}?${new URLSearchParams(query)}` : path);
export const post = (path, body = {}, signal) => request("POST", path, body, signal);
export const put = (path, body) => request("PUT", path, body);

export const imageUrl = (photo) => `api/photos/${photo.id}/image?stamp=${photo.stamp}`;
export const thumbnailUrl = (photo) => `api/photos/${photo.id}/thumbnail?stamp=${photo.stamp}`;
export const modelPath = (name) => `models/${encodeURIComponent(name)}`;
