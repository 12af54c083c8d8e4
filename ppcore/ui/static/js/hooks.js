import { useEffect, useLayoutEffect, useRef, useState } from "./preact.js";

/** The latest answer of `load`, or its error. It is asked again after `again(answer)` milliseconds, if any. */
export function useAnswer(load, dependencies, again = () => 0) {
  const [result, setResult] = useState({});
  const [round, setRound] = useState(0);
  useEffect(() => {
    let isCurrent = true, timer;
    const ask = async () => {
      const next = await Promise.resolve(load()).then((answer) => ({ answer }), (error) => ({ error }));
      if (!isCurrent) return;
      setResult(next);
      const delay = next.error ? 0 : again(next.answer);
      if (delay) timer = setTimeout(ask, delay);
    };
    ask();
    return () => ((isCurrent = false), clearTimeout(timer));
  }, [...dependencies, round]);
  return { ...result, reload: () => setRound((number) => number + 1) };
}

/** A ref, and the size of the element that gets it. */
export function useSize() {
  const ref = useRef(null);
  const [size, setSize] = useState({ width: 0, height: 0 });
  useLayoutEffect(() => {
    const element = ref.current;
    const measure = () => setSize({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(measure);
    measure();
    observer.observe(element);
    return () => observer.disconnect();
  }, []);
  return [ref, size];
}

/** Calls the latest `listener` for each such event of the window. */
export function useEvent(name, listener) {
  const latest = useRef();
  latest.current = listener;
  useLayoutEffect(() => {
    const call = (event) => latest.current(event);
    addEventListener(name, call);
    return () => removeEventListener(name, call);
  }, [name]);
}

/** Handlers by key, such as `a` or `mod+z`. Typing in a field and open dialogs come first. */
export function useKeys(handlers) {
  useEvent("keydown", (event) => {
    const isTyping = event.target.matches("input, select, textarea");
    const pressesButton = event.key === "Enter" && event.target.matches("button, a");
    const handler = handlers[`${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.key.toLowerCase()}`];
    if (!handler || isTyping || pressesButton || event.defaultPrevented || document.querySelector("dialog")) return;
    event.preventDefault();
    handler(event);
  });
}
