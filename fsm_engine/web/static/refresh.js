// Keeps the parts of a page that are marked `data-live` up to date. Every page also works without it.
"use strict";

const SHORTEST_WAIT = 2000;
const FOCUSABLE = "a, button, summary, [tabindex]";
const main = document.getElementById("main");
// No page is polled just for the notice of a locked database.
const liveParts = () => [...document.querySelectorAll("[data-live], body:has([data-live]) #locked")];
// Each form comes with a new key, which is no change.
const contentOf = (part) => part.innerHTML.replace(/name="key" value="\w+"/g, "");
// As the server sent them, before anyone opened or typed anything.
const sent = new Map(liveParts().map((part) => [part.id, contentOf(part)]));

function isSelectedIn(part) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(part, true);
}

function isInUse(part) {
  return part.querySelector("[data-typed-in], .commands:hover, :is(input, textarea, select):focus, :is(a, button):active");
}

// A list keeps its rows for as long as anyone could be aiming at one.
function mayRenew() {
  const isAimedAt = document.querySelector("main:hover, .news:hover, main :focus") || matchMedia("(hover: none)").matches;
  return document.querySelector("[data-renews-when-idle]") && !isAimedAt && !document.querySelector("#outcome *");
}

// Whatever is under the pointer, or else has the focus, stays where it is while what is above it changes.
function holdingStill(change) {
  const held = [...main.querySelectorAll("[id]:hover")].pop() ?? document.activeElement.closest("main [id]");
  const [id, top] = [held?.id, held?.getBoundingClientRect().top];
  change();
  const same = id && document.getElementById(id);
  if (same && same.getBoundingClientRect().height) bringTo(same, top);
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
  const row = document.activeElement.closest("tr[id]")?.id;
  const [focused] = [...named(all(FOCUSABLE))].find(([, each]) => each === document.activeElement) ?? [];
  const place = part.querySelector(".current")?.textContent;

  part.replaceChildren(...fresh.childNodes);

  for (const [name, details] of named(all("details"))) details.open ||= before.get(name)?.open;
  all("[data-scrolls]").forEach((box, position) => box.scrollTo(...(scrolls[position] ?? [0, 0])));
  if (focused) (named(all(FOCUSABLE)).get(focused) ?? document.getElementById(row))?.focus({ preventScroll: true });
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

// Returns why the page is out of date, if it is.
async function refresh() {
  const renews = mayRenew();
  const response = await fetch(main.dataset[renews ? "address" : "refresh"], { signal: AbortSignal.timeout(60000) });
  if (!response.ok) return response.status === 401 ? "you are signed out" : `the server answered ${response.status}`;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (renews && !mayRenew()) return;

  const changed = liveParts()
    .map((part) => [part, page.getElementById(part.id)])
    .filter(([part, fresh]) => fresh && contentOf(fresh) !== sent.get(part.id));
  // Buttons that no longer mean what they did are never swapped for others unasked.
  const free = changed.filter(([part, fresh]) => !(isSelectedIn(part) || isInUse(part) || "outdated" in fresh.dataset));
  if (renews && free.length === changed.length) main.dataset.refresh = page.getElementById("main").dataset.refresh;
  holdingStill(() => {
    for (const [part, fresh] of free) {
      sent.set(part.id, contentOf(fresh));
      replace(part, fresh);
    }
  });
  if (changed.some(([part]) => isSelectedIn(part))) return "it holds still while you have text selected";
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

// Going back returns to what was seen there. A reload or a shared address begins anew, with no outcome.
const seenHere = performance.getEntriesByType("navigation")[0].type === "back_forward" && history.state;
if (seenHere && seenHere !== main.dataset.refresh) location.replace(seenHere);
else if (sent.size) history.replaceState(main.dataset.refresh, "", main.dataset.address + location.hash);
showPresentState();
if (sent.size) setTimeout(keepRefreshing, SHORTEST_WAIT);
