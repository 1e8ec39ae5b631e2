// Starts the page.

async function start() {
  await loadSweep();
  await loadPairs();
  onView(() => {
    updateView();
    updateNames();
    updateColors();
  });
  for (const setUp of [
    setUpChooser,
    setUpVerdicts,
    setUpCurves,
    setUpScores,
    setUpComparisons,
    setUpSettings,
    setUpRuns,
    setUpProblems,
  ])
    setUp();
  setUpLinks();
  setUpLive();
  await updated;
}

// Not links, since the address's # holds the choices.
function setUpLinks() {
  for (const section of document.querySelectorAll("section:not([hidden])")) {
    const go = () => {
      openChooser(false);
      section.scrollIntoView();
    };
    byId("links").append(button(section.querySelector("h2").textContent, go));
  }
}

// It resolves, with the milliseconds since loading began, once the page can be used.
const ready = new Promise(resolve => addEventListener("DOMContentLoaded", resolve))
  .then(start)
  .finally(restorePlace)
  .then(() => performance.now());
