// Keeps the page current: asks for it again, and changes only the nodes that differ, so that
// focus, scroll, half-typed filters and opened messages stay. Every page works without it.
"use strict";

const PAUSE_MS = 1500;
const TIMEOUT_MS = 20000;
const root = document.documentElement;

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;

function patch(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.hasAttribute("data-keep") || old.isEqualNode(fresh)) return;
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  patchChildren(old, fresh);
}

function patchChildren(parent, fresh) {
  const unused = new Map();
  for (const node of parent.childNodes) {
    if (!unused.has(keyOf(node))) unused.set(keyOf(node), []);
    unused.get(keyOf(node)).push(node);
  }
  const wanted = [...fresh.childNodes].map((node) => {
    const old = unused.get(keyOf(node))?.shift();
    if (old) patch(old, node);
    return old ?? node;
  });
  // What has the focus stays, struck out, until the focus has left it.
  for (const node of [...unused.values()].flat()) {
    if (!node.contains(document.activeElement)) node.remove();
    else {
      node.classList.add("gone");
      wanted.splice([...parent.childNodes].indexOf(node), 0, node);
    }
  }
  // Moving a node drops its focus and its scroll. So text, then the others, move around it.
  let next = parent.firstChild;
  for (const node of wanted) {
    if (node.parentNode === parent && node.nodeType === Node.ELEMENT_NODE) {
      while (next && next.nodeType !== Node.ELEMENT_NODE) next = next.nextSibling;
    }
    if (node === next || node.contains(document.activeElement)) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

async function refresh() {
  // A proxy's login is at another origin, to which only the page itself may follow.
  const response = await fetch(location.href, { redirect: "manual", signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (response.status >= 500) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isProxysRefusal = [401, 403].includes(response.status) && !page.querySelector("#main[data-live]");
  if (response.type === "opaqueredirect" || isProxysRefusal) return location.reload(); // to log in again
  for (const region of document.querySelectorAll("[data-live]")) {
    patch(region, page.getElementById(region.id));
  }
  document.title = page.title;
}

async function stayLive(button, warning) {
  let paused = false;
  let updatedAt = new Date();
  const say = (state) => (button.dataset.state = button.textContent = paused ? "Paused" : state);
  button.addEventListener("click", () => {
    paused = !paused;
    say("Live");
  });
  say("Live");
  button.hidden = false;
  for (let tookMs = 0; ; ) {
    // A slow page is asked for less often, so that a wall of them cannot swamp the server.
    await new Promise((wake) => setTimeout(wake, Math.min(Math.max(PAUSE_MS, 5 * tookMs), 10000)));
    if (paused || document.hidden) continue;
    const began = performance.now();
    try {
      await refresh();
      updatedAt = new Date();
      warning.textContent = "";
      say("Live");
    } catch {
      const text = `Fleetwire does not answer. This is how things stood at ${updatedAt.toISOString().slice(11, 19)} UTC.`;
      if (warning.textContent !== text) warning.textContent = text;
      say("Offline");
    }
    tookMs = performance.now() - began;
  }
}

function offerThemes(button) {
  button.hidden = false;
  button.addEventListener("click", () => {
    const usual = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    root.dataset.theme = (root.dataset.theme || usual) === "dark" ? "light" : "dark";
    localStorage.theme = root.dataset.theme;
  });
}

// A form may not follow a proxy to its login at another origin, and the browser would say nothing.
addEventListener("securitypolicyviolation", (event) => {
  if (event.effectiveDirective !== "form-action") return;
  const warning = document.getElementById("offline");
  warning.textContent = "Your login has ended, so nothing was done. Reload the page to log in again.";
  warning.scrollIntoView();
});

addEventListener("DOMContentLoaded", () => {
  offerThemes(document.getElementById("theme"));
  const pause = document.getElementById("pause");
  if (pause) stayLive(pause, document.getElementById("offline"));
});

// After Back, a browser would show what was typed last, which is not what this page is filtered by.
addEventListener("pageshow", ({ persisted }) => {
  if (persisted) for (const form of document.querySelectorAll("form[data-keep]")) form.reset();
});

const KEYS = { n: "a[rel=next]", p: "a[rel=prev]", "/": "#filters input, #filters select" };

addEventListener("keydown", (event) => {
  const isTyping = event.target.closest("input, select, textarea");
  if (isTyping || event.ctrlKey || event.altKey || event.metaKey) return;
  const target = KEYS[event.key] && document.querySelector(KEYS[event.key]);
  if (!target) return;
  event.preventDefault();
  if (target.href) target.click();
  else target.focus();
});

// Empty fields would clutter the link.
addEventListener("formdata", ({ formData }) => {
  for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
});

if (localStorage.theme) root.dataset.theme = localStorage.theme; // before the first paint
