// Keeps the parts of a page that are marked `data-live` up to date. Every page also works without it.
"use strict";

const SHORTEST_WAIT = 2000;
const FOCUSABLE = "a, button, summary, [tabindex]";
const liveParts = () => [...document.querySelectorAll("[data-live]")];
// As the server sent them, before anyone opened or typed anything.
const sent = new Map(liveParts().map((part) => [part.id, part.innerHTML]));

// A form that is left alone also keeps its version, so a command typed for an older one is refused.
function isInUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("[data-typed-in], :is(input, textarea, select):focus, :is(a, button):active") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

// Each element by a name that outlasts a refresh: what it is or leads to, and its place among those alike.
function named(elements) {
  const seen = new Map();
  return new Map(
    elements.map((each) => {
      const name = each.id || each.getAttribute("href") || each.value || each.ariaLabel || each.textContent.slice(0, 9);
      seen.set(name, (seen.get(name) ?? 0) + 1);
      return [`${seen.get(name)} ${name}`, each];
    }),
  );
}

function replace(part, fresh) {
  const all = (selector) => [...part.querySelectorAll(selector)];
  const before = named(all("details"));
  const scrolls = all("[data-scrolls]").map((box) => [box.scrollLeft, box.scrollTop]);
  const [focused] = [...named(all(FOCUSABLE))].find(([, each]) => each === document.activeElement) ?? [];
  const place = part.querySelector(".current")?.textContent;

  part.replaceChildren(...fresh.childNodes);

  for (const [name, details] of named(all("details"))) details.open ||= before.get(name)?.open;
  all("[data-scrolls]").forEach((box, position) => box.scrollTo(...(scrolls[position] ?? [0, 0])));
  named(all(FOCUSABLE)).get(focused)?.focus({ preventScroll: true });
  if (part.querySelector(".current")?.textContent !== place) showPresentState();
}

function showPresentState() {
  const state = document.querySelector(".diagram .current") ?? document.querySelector(".diagram .state");
  if (!state) return;
  const frame = state.closest(".diagram");
  const [inner, outer] = [state.getBoundingClientRect(), frame.getBoundingClientRect()];
  frame.scrollBy(
    inner.x + inner.width / 2 - outer.x - outer.width / 2,
    inner.y + inner.height / 2 - outer.y - outer.height / 2,
  );
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(60000) });
  if (!response.ok) return response.status === 401 ? "you are signed out" : `the server answered ${response.status}`;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const part of liveParts()) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== sent.get(part.id) && !isInUse(part)) {
      sent.set(part.id, fresh.innerHTML);
      replace(part, fresh);
    }
  }
}

async function keepRefreshing() {
  const began = performance.now();
  if (!document.hidden) {
    const trouble = await refresh().catch(() => "the server does not answer");
    const notice = document.getElementById("out-of-date");
    notice.hidden = !trouble;
    notice.textContent = trouble ? `This page is out of date: ${trouble}.` : "";
  }
  // An open tab never keeps the server busy for more than a tenth of the time.
  setTimeout(keepRefreshing, Math.max(SHORTEST_WAIT, 10 * (performance.now() - began)));
}

document.addEventListener("input", (event) => event.target.closest("form")?.setAttribute("data-typed-in", ""));

// The second of a double click would be refused as stale, and hide that the first was carried out.
let lastSubmit = -Infinity;
document.addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (event.timeStamp - lastSubmit < 2000) event.preventDefault();
  else lastSubmit = event.timeStamp;
});

// The word on a command is not to come back when the page is reloaded or shared.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

showPresentState();
if (sent.size) setTimeout(keepRefreshing, SHORTEST_WAIT);
