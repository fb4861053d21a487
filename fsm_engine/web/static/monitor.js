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

function replace(part, fresh) {
  const all = (selector) => [...part.querySelectorAll(selector)];
  const nameOf = (element) => element.id || element.getAttribute("href") || element.value || element.ariaLabel || element.firstChild?.textContent.trim() || element.tagName;
  const wereOpen = all("details[open]").map(nameOf);
  const scrolls = all("[data-scrolls]").map((box) => [box.scrollLeft, box.scrollTop]);
  const focused = part.contains(document.activeElement) && nameOf(document.activeElement);
  const place = part.querySelector(".current")?.textContent;

  part.replaceChildren(...fresh.childNodes);

  for (const details of all("details")) details.open ||= wereOpen.includes(nameOf(details));
  all("[data-scrolls]").forEach((box, position) => box.scrollTo(...(scrolls[position] ?? [0, 0])));
  all(FOCUSABLE).find((element) => nameOf(element) === focused)?.focus({ preventScroll: true });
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

document.addEventListener("input", (event) => event.target.form?.setAttribute("data-typed-in", ""));

// The word on a command is not to come back when the page is reloaded or shared.
const address = new URL(location.href);
if (address.searchParams.has("done")) {
  address.searchParams.delete("done");
  history.replaceState(null, "", address);
}

showPresentState();
if (sent.size) setTimeout(keepRefreshing, SHORTEST_WAIT);
