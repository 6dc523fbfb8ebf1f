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
  const isPending = () => isUnsaved || byId("step").matches(".htmx-request");
  // The server takes only edited fields, so that one tab can't undo another's input.
  const edited = new Set();
  const listEdited = () => [...edited].join(" ");
  on("input", "#step", (_, { target }) => {
    isUnsaved = true;
    edited.add(target.closest("[data-field]")?.dataset.field ?? target.name);
  });
  document.addEventListener("htmx:configRequest", (event) => {
    const { elt, parameters, triggeringEvent } = event.detail;
    // A poll's answer is drawn from the draft, and would wipe what hasn't reached it yet.
    const mustWait = elt.matches("[hx-get]") && isPending();
    if (isSubmitting || mustWait) return event.preventDefault();
    isUnsaved = false;
    if (event.detail.verb === "post") parameters.edited = listEdited();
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
  // Send what was typed just before leaving, which the autosave hasn't sent yet.
  addEventListener("beforeunload", () => {
    if (!isPending() || isSubmitting) return;
    const typed = new FormData(byId("wizard"));
    typed.set("autosave", "1");
    typed.set("edited", listEdited());
    navigator.sendBeacon(byId("wizard").action, typed);
    sessionStorage.setItem("overtaken", location.href);
  });
  // A refresh gets there before that beacon does, so the step is drawn once more.
  if (sessionStorage.getItem("overtaken") === location.href) {
    const redraw = () => htmx.ajax("GET", location.href, { target: "#wizard", swap: "outerHTML" });
    setTimeout(() => isPending() || redraw(), 400);
  }
  sessionStorage.removeItem("overtaken");

  // Move the focus, so that Tab starts in the step, and not in the sidebar.
  if (document.activeElement === document.body) byId("step").focus({ preventScroll: true });

  on("change", "[name=retryOnFailure]", ({ checked, form }) => {
    form.elements.maxRetries.value = checked ? Number(form.elements.maxRetries.value) || 2 : 0;
    edited.add("maxRetries");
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
    edited.clear();
    kept.folds.forEach((id) => byId(id)?.setAttribute("open", ""));
    document.querySelector(".reply-fields")?.scrollTo(0, kept.scrolled);
    if (kept.wasWaiting) byId("result")?.firstElementChild.scrollIntoView({ block: "center" });
    warnOfNoAgents();
  });

  // Swapping a badge for an identical one would take the focus from it, or lose a click on it.
  document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
    const gist = (root) =>
      [...root.querySelectorAll("button")].map((each) => each.value + each.textContent).join();
    if (gist(detail.fragment) === gist(detail.target)) detail.shouldSwap = false;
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
