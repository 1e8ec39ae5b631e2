// A watched report loads its file again and again. Any reload brings the reader back to their place.

const QUIET = 3000; // milliseconds without a touch or a key, before a reload
const QUIET_WHILE_READING = 30_000;

history.scrollRestoration = "manual";
if (memory.place) document.documentElement.classList.add("restoring");

// By section, since what is above it may have grown.
function rememberPlace() {
  const parts = [...document.querySelectorAll("main > :not([hidden])")];
  const part = parts.findLast(part => part.getBoundingClientRect().top <= innerHeight / 3) ?? parts[0];
  const boxes = [...document.querySelectorAll("#chooser, .scroll")];
  memory.place = {
    part: part.id,
    top: scrollY ? part.getBoundingClientRect().top : null,
    boxes: boxes.map(box => [box.id, box.scrollLeft, box.scrollTop]),
    isChoosing: byId("chooser").classList.contains("open"),
    field: document.activeElement.name,
  };
  remember();
}

function restorePlace() {
  document.documentElement.classList.remove("restoring");
  if (memory.place) {
    const { part, top, boxes, isChoosing, field } = memory.place;
    openChooser(isChoosing);
    if (top !== null) scrollBy(0, byId(part).getBoundingClientRect().top - top);
    for (const [id, left, down] of boxes) byId(id)?.scrollTo(left, down);
    if (field) document.getElementsByName(field)[0]?.focus({ preventScroll: true });
    allFigures.forEach(figure => figure.drawIfNear());
  }
  let timer;
  addEventListener(
    "scroll",
    () => {
      clearTimeout(timer);
      timer = setTimeout(rememberPlace, 400);
    },
    { capture: true },
  );
}

function setUpLive() {
  const { made, reloadEvery } = document.body.dataset;
  byId("made").textContent = new Date(made).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
  byId("live").hidden = !reloadEvery;
  if (!reloadEvery) return;
  byId("live").append(checkbox("paused", ` Pause reloading (every ${whole(Number(reloadEvery))} s)`));
  let lastTouched = -Infinity;
  for (const type of ["pointermove", "pointerdown", "keydown", "wheel", "touchmove"]) {
    addEventListener(type, () => (lastTouched = performance.now()), { passive: true, capture: true });
  }
  const loaded = performance.now();
  const timer = setInterval(() => {
    const isReading =
      !byId("readout").hidden || !getSelection().isCollapsed || document.activeElement.matches("select");
    const isQuiet = performance.now() - lastTouched > (isReading ? QUIET_WHILE_READING : QUIET);
    const isDue = performance.now() - loaded > 1000 * reloadEvery;
    if (!isDue || !isQuiet || document.hidden || choices.has("paused")) return;
    clearInterval(timer);
    rememberPlace();
    location.reload();
  }, 250);
}
