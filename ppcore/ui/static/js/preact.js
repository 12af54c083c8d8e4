// Preact, with templates in place of JSX. What they interpolate is always text, never markup.
import { h } from "preact";
import htm from "../vendor/htm/htm.mjs";

export { render } from "preact";
export { useEffect, useLayoutEffect, useMemo, useRef, useState } from "../vendor/preact/hooks.mjs";
export const html = htm.bind(h);
