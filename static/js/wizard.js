// The wizard's small conveniences. The draft and every rule are on the server.
(() => {
  const { on, sealed, toast } = window.oktivo;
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
    const leaves = () => !!xhr.getResponseHeader("HX-Redirect") && !isSignedOut(xhr);
    xhr.addEventListener("loadend", () => (isSubmitting = leaves()));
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

  // What can't reach the draft, offline or signed out, waits in this tab until it can.

  const { draft } = byId("wizard").dataset;
  const [UNSENT, CURL] = [`unsent:${draft}`, `curl:${draft}`];
  const isSignedOut = (xhr) => xhr.getResponseHeader("HX-Redirect")?.startsWith("/login");
  let isStuck = false;
  let isKept = false;
  let retry;

  async function keepUnsent() {
    const form = byId("wizard");
    const secrets = all("#wizard [type=password]");
    const hidden = ["csrfmiddlewaretoken", "curl", ...secrets.map(({ name }) => name)];
    const typed = [...new FormData(form)].map(([k, v]) => [k, hidden.includes(k) ? "" : v]);
    typed.push(["autosave", "1"], ["edited", listEdited()]);
    isKept = false;
    const isSealed = await sealed.keep(UNSENT, { url: form.action, typed });
    isKept = isSealed && !secrets.some(({ value }) => value);
  }
  async function getStuck(xhr) {
    isStuck = true;
    await keepUnsent();
    const cause = isSignedOut(xhr) ? "You have been signed out." : "This isn't saved yet.";
    const fate = isKept
      ? "What you typed is kept in this tab, and is saved as soon as it can be."
      : "Keep this tab open, or some of what you typed will be lost.";
    const [text, link] = byId("unsent").children;
    text.textContent = `${cause} ${fate}`;
    Object.assign(link, { hidden: !isSignedOut(xhr), target: isKept ? "" : "_blank" });
    byId("unsent").hidden = false;
    clearTimeout(retry);
    retry = setTimeout(resend, 15000);
  }
  const resend = () => isStuck && htmx.trigger(byId("step"), "resend");
  addEventListener("online", resend);
  on("input", "#step", () => (isStuck || !navigator.onLine) && keepUnsent());
  addEventListener("beforeunload", (event) => {
    if (isStuck && !isKept && !isSubmitting) event.preventDefault();
  });
  // htmx would leave for the sign-in page at once, before the text is kept.
  document.addEventListener("htmx:beforeOnLoad", (event) => {
    const { xhr, requestConfig } = event.detail;
    if (requestConfig.verb !== "post") return;
    if (isSignedOut(xhr)) event.preventDefault();
    if (isSignedOut(xhr) || xhr.status === 403 || xhr.status >= 500) return void getStuck(xhr);
    if (xhr.status >= 400) return;
    isStuck = false;
    byId("unsent").hidden = true;
    sealed.forget(UNSENT);
    const isUsedUp = byId("curl") && /^(import|next|discard)/.test(requestConfig.parameters.do);
    if (isUsedUp && xhr.getResponseHeader("HX-Redirect")) sealed.forget(CURL);
  });
  document.addEventListener("htmx:sendError", ({ detail }) => getStuck(detail.xhr));
  // A sign-in in another tab changes the token that this page must send.
  addEventListener("focus", async () => {
    if (!isStuck) return;
    const answer = await fetch(location.href).catch(() => null);
    const token = answer && !answer.redirected && /data-csrf="(\w+)"/.exec(await answer.text());
    if (!token) return;
    document.body.dataset.csrf = byId("wizard").elements.csrfmiddlewaretoken.value = token[1];
    resend();
  });

  sealed.recall(UNSENT).then(async (unsent) => {
    if (!unsent) return;
    const body = new URLSearchParams(unsent.typed);
    body.set("csrfmiddlewaretoken", document.body.dataset.csrf);
    const answer = await fetch(unsent.url, { method: "POST", body }).catch(() => null);
    if (!answer?.ok || answer.redirected) return;
    sealed.forget(UNSENT);
    if (!isPending()) htmx.ajax("GET", location.href, { target: "#wizard", swap: "outerHTML" });
    toast("What you had typed is back in the draft");
  });

  // The server never sends a command back, since it may hold a key.
  on("input", "#curl", ({ value }) => sealed.keep(CURL, value));
  sealed.recall(CURL).then((command) => {
    if (!command || !byId("curl")) return;
    byId("curl").value ||= command;
    byId("curl").closest("details").open = true;
  });

  // A group's fields are the deeper rows that follow it.

  const depthOf = (row) => Number(row.dataset.depth ?? 0);
  function fieldsOf(row) {
    const fields = [];
    for (let next = row.nextElementSibling; depthOf(next) > depthOf(row); ) {
      fields.push(next);
      next = next.nextElementSibling;
    }
    return fields;
  }
  const isGroup = (row) => row.querySelector("[name$=_type]").value.startsWith("group");
  function addField(group) {
    const row = group.parentElement.querySelector("template").content.firstElementChild;
    const field = row.cloneNode(true);
    field.dataset.depth = field.querySelector("[name$=_depth]").value = depthOf(group) + 1;
    (fieldsOf(group).at(-1) ?? group).after(field);
    showGroups();
    return field;
  }
  // Fields are hidden and not removed, so that a slip in the Type menu can be taken back.
  function showGroups() {
    const rows = all(".entries-parameterSchema > .entry");
    rows.forEach((row) => (row.hidden = false));
    for (const row of rows) {
      if (!isGroup(row)) fieldsOf(row).forEach((field) => (field.hidden = true));
      if (depthOf(row) === 3) row.querySelectorAll("[value^=group]").forEach((o) => o.remove());
    }
  }
  on("click", "[data-add-field]", (button) =>
    addField(button.closest("[data-row]")).querySelector("input").focus(),
  );
  on("change", "[name=parameterSchema_type]", (menu) => {
    const row = menu.closest("[data-row]");
    if (isGroup(row) && !fieldsOf(row).length) addField(row);
    showGroups();
  });
  // In the capture phase, so that this comes before the row itself is removed.
  function removeFields({ target }) {
    const row = target.closest(".entries-parameterSchema [data-remove-row]")?.parentElement;
    if (row) fieldsOf(row).forEach((field) => field.remove());
  }
  document.addEventListener("click", removeFields, true);
  showGroups();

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
    showGroups();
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
