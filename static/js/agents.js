// The agent editor. Nothing that was typed is lost without a question.
(() => {
  const { confirm, on } = window.oktivo;
  const guarded = () => document.querySelector("form[data-guarded]");
  const contentOf = (form) => JSON.stringify([...new FormData(form)]);
  const saved = guarded() && contentOf(guarded());
  let isLeaving = false;

  function isUnsaved() {
    const form = guarded();
    return !isLeaving && form !== null && ("refused" in form.dataset || contentOf(form) !== saved);
  }

  for (const type of ["input", "htmx:afterSwap"]) {
    document.addEventListener(type, () => {
      document.querySelector("[data-unsaved]")?.toggleAttribute("hidden", !isUnsaved());
    });
  }

  on("click", "a[href]", async (link, event) => {
    const staysHere = link.hash || link.target || event.ctrlKey || event.metaKey || event.shiftKey;
    if (staysHere || event.defaultPrevented || !isUnsaved()) return;
    event.preventDefault();
    isLeaving = await confirm("What you changed in this step hasn't been saved.", {
      confirmTitle: "Leave without saving?",
      confirmLabel: "Discard changes",
      confirmDanger: "",
    });
    if (isLeaving) location.assign(link.href);
  });
  addEventListener("beforeunload", (event) => {
    if (isUnsaved()) event.preventDefault();
  });
  document.addEventListener("htmx:beforeOnLoad", ({ detail: { xhr } }) => {
    const next = xhr.getResponseHeader("HX-Redirect");
    // A redirect to the sign-in page doesn't count as a save.
    if (next) isLeaving = next.startsWith("/agents");
  });

  // A poll must not replace the runner that a dialog is asking about, nor a command on its way.
  for (const type of ["htmx:confirm", "htmx:beforeSwap"]) {
    on(type, "#runners", (_, event) => {
      const { verb } = event.detail.requestConfig ?? event.detail;
      const isBusy = document.querySelector("dialog[open], #runners .htmx-request");
      if (verb === "get" && (isBusy || document.hidden)) event.preventDefault();
    });
  }

  function closeLibrary() {
    document.getElementById("library").replaceChildren();
    document.getElementById("open-library").focus();
  }
  on("click", "[data-close-library]", closeLibrary);
  on("keydown", "#library", (_, event) => {
    if (event.key === "Escape") closeLibrary();
    if (event.key === "Enter" && event.target.matches("[data-no-submit]")) event.preventDefault();
  });
})();
