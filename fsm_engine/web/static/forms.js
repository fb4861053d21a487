// Keeps what has been typed into a form until its command is carried out, and the reader's place after that.
"use strict";

const DRAFT = `draft ${document.querySelector("[data-draft]")?.dataset.draft ?? location.pathname}`;
const stored = (name) => JSON.parse(sessionStorage.getItem(name));
const store = (name, value) => sessionStorage.setItem(name, JSON.stringify(value));
// No tick is among them: each must be given anew, for what the page shows now.
const TYPED = "input[name]:not([type=hidden], [type=checkbox], [type=password]), textarea, select";
const typedFields = () => [...document.querySelectorAll(TYPED)].filter((field) => field.form?.method === "post");

function saveDraft() {
  store(DRAFT, { ...stored(DRAFT), ...Object.fromEntries(typedFields().map((field) => [field.name, field.value])) });
}

function restoreDraft() {
  const draft = stored(DRAFT) ?? {};
  for (const field of typedFields()) {
    if (draft[field.name] && draft[field.name] !== field.value) {
      field.value = draft[field.name];
      field.closest("form")?.setAttribute("data-typed-in", "");
      field.closest("details")?.setAttribute("open", "");
    }
  }
}

// Scrolls until the element is `top` pixels down the window, and makes the page long enough for that.
function bringTo(element, top) {
  const distance = () => element.getBoundingClientRect().top - top;
  scrollBy(0, distance());
  if (distance() >= 1) {
    document.body.style.minHeight = `${scrollY + innerHeight + distance()}px`;
    scrollBy(0, distance());
  }
}

document.addEventListener("input", (event) => {
  event.target.closest("form")?.setAttribute("data-typed-in", "");
  if (event.target.form?.method === "post") saveDraft();
});

// Or the form would show one choice, and the button below it carry out another.
document.addEventListener("change", (event) => event.target.closest("[data-tries-at-once]")?.submit());
addEventListener("pageshow", () => document.querySelector("[data-tries-at-once]")?.reset());

// The second of a double click may land on the next page, where another button is in that place.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")?.form?.method === "post") event.preventDefault();
});

document.addEventListener("submit", (event) => {
  if (event.target.matches(".who")) return sessionStorage.clear();
  if (!event.target.elements.key) return;
  const row = "keepsPlace" in event.target.dataset && (event.submitter.closest("tr[id]") ?? event.target);
  store("sent", { draft: DRAFT, row: row?.id, top: row && row.getBoundingClientRect().top });
});

{
  const last = stored("sent");
  sessionStorage.removeItem("sent");
  if (last && document.querySelector("[data-carried-out]")) sessionStorage.removeItem(last.draft);
  restoreDraft();
  const [row, fault] = [last?.row && document.getElementById(last.row), document.querySelector("[aria-invalid]")];
  if (fault) {
    fault.closest("details")?.setAttribute("open", "");
    fault.focus();
  } else if (row) {
    bringTo(row, last.top);
    row.focus({ preventScroll: true });
  }
}
