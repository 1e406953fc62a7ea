// Keeps the page current, and searches as one types. Every page also works without it.
"use strict";

const RENEW_EVERY_MS = 3000;
const TYPING_PAUSE_MS = 150;
const PATIENCE_MS = 20000;

let latest = 0;

/** Fetches this address again, and puts its main part in the place of the one shown. */
async function renew() {
  const turn = ++latest;
  let main = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.ok) {
      main = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
    }
  } catch {
    // The notice below says so.
  }
  if (turn !== latest) return;
  document.getElementById("stale").hidden = main !== null;
  if (main) document.querySelector("main").replaceWith(main);
}

/** Renewing would take away a selection, the keyboard's place, or a click that is half made. */
function isInUse() {
  return !getSelection().isCollapsed || document.querySelector("main :focus-visible, main:active") !== null;
}

async function keepCurrent() {
  if (document.querySelector("main[data-live]") && !document.hidden && !isInUse()) await renew();
  setTimeout(keepCurrent, RENEW_EVERY_MS);
}
setTimeout(keepCurrent, RENEW_EVERY_MS);

let typing;
document.getElementById("search")?.addEventListener("input", (event) => {
  history.replaceState(null, "", `/?${new URLSearchParams({ q: event.target.value })}`);
  clearTimeout(typing);
  typing = setTimeout(renew, TYPING_PAUSE_MS);
});
