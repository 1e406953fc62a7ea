// Keeps the page current, says when it cannot, and adds what only the browser knows: the pointer and
// the viewer's time zone. Every page also works without it.

const RENEW_EVERY_MS = 2000;
/** A server that hangs gives no error, so the age of the figures is watched as well. */
const OLD_AFTER_MS = 7000;
const WATCH_EVERY_MS = 500;
const GIVE_UP_AFTER_MS = 30000;
const TYPING_PAUSE_MS = 150;
const READOUT_GAP_PX = 14;

/** @param {string} selector @param {ParentNode} within Something that every page has. */
const part = (selector, within = document) => /** @type {HTMLElement} */ (within.querySelector(selector));

// Times ------------------------------------------------------------------------------------------

/** @param {Date} time @param {Intl.DateTimeFormatOptions} options */
const localTime = (time, options) =>
  time.toLocaleString("en-GB", { hour: "2-digit", minute: "2-digit", ...options });

/** @param {Date} time What goes after a time in UTC, for a viewer who is elsewhere. */
function besideUtc(time) {
  if (time.getTimezoneOffset() === 0) return "";
  const weekday = time.getDay() === time.getUTCDay() ? undefined : "short";
  return ` (${localTime(time, { weekday, second: "2-digit", timeZoneName: "shortOffset" })})`;
}

/** @param {Element} element */
const timeOf = (element) => new Date(element.getAttribute("datetime") ?? Number(element.getAttribute("data-time")));

/** @param {Element} main */
function addLocalTimes(main) {
  for (const time of main.querySelectorAll("time")) {
    if (time.title) time.title += besideUtc(timeOf(time));
    else time.append(besideUtc(timeOf(time)));
  }
  for (const plot of main.querySelectorAll(".plot")) {
    const ticks = [...plot.querySelectorAll("text[data-time]")];
    if (ticks.every((tick) => timeOf(tick).getTimezoneOffset() === 0)) continue;
    part(".zone", plot).append(`, and below it ${Intl.DateTimeFormat().resolvedOptions().timeZone}`);
    for (const tick of ticks) {
      const local = /** @type {Element} */ (tick.cloneNode());
      const hasSeconds = tick.textContent?.split(":").length === 3;
      local.textContent = localTime(timeOf(tick), { second: hasSeconds ? "2-digit" : undefined });
      local.setAttribute("dy", "31");
      tick.after(local);
    }
  }
}

// Renewing in place ------------------------------------------------------------------------------

/** @param {Node} node Whether it has an end of the selection, the focus, or a click that is half made. */
function isInUse(node) {
  const selection = getSelection();
  const used = [selection?.anchorNode, selection?.focusNode, document.activeElement];
  return used.some((place) => node.contains(place ?? null)) || (node instanceof Element && node.matches(":active"));
}

/** @param {Node} node Nodes with one key stand for the same thing, before and after. */
const keyOf = (node) => node.nodeName + (node instanceof Element ? node.id + node.getAttribute("data-key") : "");

/** @param {Text} shown @param {string} fresh Replaces only what differs, so a selection keeps its ends. */
function patchText(shown, fresh) {
  const old = shown.data;
  const shorter = Math.min(old.length, fresh.length);
  let [start, end] = [0, 0];
  while (start < shorter && old[start] === fresh[start]) start++;
  while (start + end < shorter && old.at(-1 - end) === fresh.at(-1 - end)) end++;
  shown.replaceData(start, old.length - start - end, fresh.slice(start, fresh.length - end));
}

/** @param {Node} shown @param {Node} fresh It moves no node, since that would drop selection and focus. */
function patch(shown, fresh) {
  if (shown.isEqualNode(fresh)) return;
  if (shown instanceof Text) return patchText(shown, fresh.nodeValue ?? "");
  if (!(shown instanceof Element && fresh instanceof Element)) return;
  for (const name of shown.getAttributeNames()) if (!fresh.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of fresh.attributes) shown.setAttribute(name, value);

  const unmatched = [...shown.childNodes];
  for (const child of [...fresh.childNodes]) {
    const index = unmatched.findIndex((node) => keyOf(node) === keyOf(child));
    if (index < 0 || unmatched.slice(0, index).some(isInUse)) {
      shown.insertBefore(child, unmatched[0] ?? null);
    } else {
      for (const passed of unmatched.splice(0, index)) passed.remove();
      patch(/** @type {Node} */ (unmatched.shift()), child);
    }
  }
  for (const left of unmatched) left.remove();
}

let latestTurn = 0;
let renewedAt = Date.now();
let failure = "";

async function renew() {
  const turn = ++latestTurn;
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(GIVE_UP_AFTER_MS) })
    .then(async (response) => ({ ok: response.ok, text: await response.text() }))
    .catch(() => ({ ok: false, text: "" }));
  if (turn !== latestTurn) return;
  const page = new DOMParser().parseFromString(answer.text, "text/html");
  const fresh = page.querySelector("main");
  if (answer.ok && fresh) {
    addLocalTimes(fresh);
    patch(part("main"), fresh);
    [document.title, renewedAt, failure] = [page.title, Date.now(), ""];
  } else {
    failure = page.getElementById("cause")?.textContent ?? "the server cannot be reached";
  }
  showAge();
}

function showAge() {
  const isOverdue = part("main").hasAttribute("data-live") && Date.now() - renewedAt > OLD_AFTER_MS;
  const cause = failure || (isOverdue ? "the server does not answer" : "");
  const since = new Date(renewedAt);
  const time = `${since.toISOString().slice(0, 19).replace("T", " ")} UTC${besideUtc(since)}`;
  const text = cause && `This page is out of date. Not renewed since ${time}: ${cause}.`;
  if (part("#stale").textContent !== text) part("#stale").textContent = text;
  document.body.classList.toggle("old", cause !== "");
}

async function keepCurrent() {
  if ((part("main").hasAttribute("data-live") || failure) && !document.hidden) await renew();
  setTimeout(keepCurrent, RENEW_EVERY_MS);
}

// Searching and pointing -------------------------------------------------------------------------

let typing = 0;

/** @param {Event} event */
function search({ target }) {
  if (!(target instanceof HTMLInputElement)) return;
  const address = new URL(location.href);
  address.searchParams.set(target.name, target.value);
  address.searchParams.delete("page");
  history.replaceState(null, "", address);
  clearTimeout(typing);
  typing = setTimeout(renew, TYPING_PAUSE_MS);
}

/** @param {PointerEvent} event Each strip of a plot has its time and values in its title. */
function showReadout({ target, clientX, clientY }) {
  const readout = part("#readout");
  const plot = target instanceof Element ? target.closest(".plot > svg") : null;
  const strips = [...(plot?.querySelectorAll(".strip") ?? [])];
  const strip = strips.find((strip) => clientX <= strip.getBoundingClientRect().right);
  readout.hidden = !strip;
  if (!strip) return;
  const [time, ...values] = (strip.textContent ?? "").split("\n");
  const mark = target instanceof Element ? target.closest(".mark")?.textContent : null;
  readout.textContent = [time + besideUtc(timeOf(strip)), ...values, mark ?? ""].join("\n").trim();
  const rightmost = document.documentElement.clientWidth - readout.offsetWidth;
  readout.style.left = `${Math.max(0, Math.min(clientX + READOUT_GAP_PX, rightmost))}px`;
  readout.style.top = `${Math.max(0, clientY - READOUT_GAP_PX - readout.offsetHeight)}px`;
}

addLocalTimes(part("main"));
document.body.classList.add("scripted");
document.addEventListener("input", search);
document.addEventListener("pointermove", showReadout);
document.addEventListener("pointerdown", showReadout);
document.addEventListener("scroll", () => part("#readout").toggleAttribute("hidden", true));
document.addEventListener("visibilitychange", () => document.hidden || renew());
setTimeout(keepCurrent, RENEW_EVERY_MS);
setInterval(showAge, WATCH_EVERY_MS);
