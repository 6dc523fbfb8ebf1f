// Finding and ticking tools in a server's list.
(() => {
  const { on } = window.oktivo;
  const offers = () => [...document.querySelectorAll(".offer")];

  on("input", "[data-find-offer]", ({ value }) => {
    const words = value.toLowerCase().split(/\s+/);
    for (const offer of offers()) {
      offer.hidden = !words.every((word) => offer.textContent.toLowerCase().includes(word));
    }
    document.querySelector("[data-no-match]").hidden = offers().some((offer) => !offer.hidden);
  });
  on("keydown", "[data-find-offer]", (_, event) => event.key === "Enter" && event.preventDefault());

  const shown = () => [...document.querySelectorAll(".offer:not([hidden]) input:enabled")];
  const isAllTicked = () => shown().length > 0 && shown().every((box) => box.checked);
  function relabel() {
    const button = document.querySelector("[data-tick-all]");
    if (button) button.textContent = isAllTicked() ? "Untick all" : "Tick all";
  }
  on("click", "[data-tick-all]", () => {
    const ticks = !isAllTicked();
    shown().forEach((box) => (box.checked = ticks));
    relabel();
  });
  document.addEventListener("input", relabel);
})();
