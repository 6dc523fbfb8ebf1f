// The wizard's small conveniences. The draft and every rule are on the server.
(() => {
  const { on } = window.oktivo;
  const byId = (id) => document.getElementById(id);
  const all = (selector) => [...document.querySelectorAll(selector)];

  // Submitting

  on("click", "[data-default]", (_, event) => {
    event.preventDefault();
    document.querySelector("[data-enter]")?.click();
  });
  on("paste", "#curl", () => setTimeout(() => byId("import").click()));

  let isUnsaved = false;
  let isSubmitting = false;
  on("input", "#step", () => (isUnsaved = true));
  document.addEventListener("htmx:configRequest", (event) => {
    const { elt, parameters, triggeringEvent } = event.detail;
    // A poll's answer is drawn from the draft, and would wipe what hasn't reached it yet.
    const mustWait = elt.matches("[hx-get]") && (isUnsaved || byId("step").matches(".htmx-request"));
    if (isSubmitting || mustWait) return event.preventDefault();
    isUnsaved = false;
    if (elt.id !== "wizard") return;
    // htmx goes by the focused button, which after a confirmation may be another.
    parameters.do = triggeringEvent.submitter.value;
    isSubmitting = true;
  });
  document.addEventListener("htmx:beforeSend", ({ detail: { xhr, elt } }) => {
    if (elt.id !== "wizard") return;
    xhr.addEventListener("loadend", () => (isSubmitting = !!xhr.getResponseHeader("HX-Redirect")));
  });
  addEventListener("pageshow", () => (isSubmitting = false));
  // What was typed in the moment before leaving, which the autosave still waits on.
  addEventListener("beforeunload", () => {
    if (!isUnsaved) return;
    const typed = new FormData(byId("wizard"));
    typed.set("autosave", "1");
    navigator.sendBeacon(byId("wizard").action, typed);
  });

  // So that Tab starts in the step, and not in the sidebar.
  if (document.activeElement === document.body) byId("step").focus({ preventScroll: true });

  on("change", "[name=retryOnFailure]", ({ checked, form }) => {
    form.elements.maxRetries.value = checked ? Number(form.elements.maxRetries.value) || 2 : 0;
  });

  // A step that is drawn again keeps its open folds and its place in the reply.

  let kept = { folds: [] };
  document.addEventListener("htmx:beforeSwap", () => {
    kept = {
      folds: all("details[id][open]").map(({ id }) => id),
      scrolled: document.querySelector(".reply-fields")?.scrollTop ?? 0,
      wasWaiting: !!document.querySelector("#step [hx-get]"),
    };
  });
  document.addEventListener("htmx:afterSwap", ({ target }) => {
    if (target.id !== "wizard") return;
    kept.folds.forEach((id) => byId(id)?.setAttribute("open", ""));
    document.querySelector(".reply-fields")?.scrollTo(0, kept.scrolled);
    if (kept.wasWaiting) byId("result")?.firstElementChild.scrollIntoView({ block: "center" });
    warnOfNoAgents();
  });

  // Variables

  let lastField;
  on("focusin", "[data-variables]", (field) => (lastField = field));
  on("click", "[data-insert]", (badge) => {
    const isAtCaret = lastField?.checkVisibility();
    const field = isAtCaret ? lastField : all("[data-variables]").find((f) => f.checkVisibility());
    if (!field) return;
    if (!isAtCaret) field.selectionStart = field.value.length;
    field.setRangeText(badge.dataset.insert, field.selectionStart, field.selectionEnd, "end");
    field.focus();
    field.dispatchEvent(new Event("input", { bubbles: true }));
  });

  // Agents

  function warnOfNoAgents() {
    const warning = byId("no-agents");
    if (!warning) return;
    const isNone = !all("[name=agents]:checked").length;
    warning.hidden = !isNone || !all("[name=agents]").length;
    Object.assign(byId("next").dataset, {
      confirm: isNone ? warning.textContent : "",
      confirmTitle: "Go on without an agent?",
      confirmLabel: "Go on without",
    });
  }
  on("change", "[name=agents]", warnOfNoAgents);
  warnOfNoAgents();

  on("input", "[data-find-agent]", ({ value }) => {
    for (const row of all(".checks > *")) {
      row.hidden = !row.textContent.toLowerCase().includes(value.trim().toLowerCase());
    }
  });
})();
