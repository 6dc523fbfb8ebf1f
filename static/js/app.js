// What every page can do. Listeners sit on the document, so swapped content needs no setup.
(() => {
  const all = (selector, root = document) => [...root.querySelectorAll(selector)];
  const on = (type, selector, handle) =>
    document.addEventListener(type, (event) => {
      const element = event.target.closest?.(selector);
      if (element) handle(element, event);
    });
  const changed = (element) => element.dispatchEvent(new Event("input", { bubbles: true }));

  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `timezone=${zone}; path=/; max-age=31536000; samesite=lax`;

  // One click acts on one thing. By a double click's second half, the first has closed a dialog or
  // redrawn the page, and a button that nobody has read may be under the pointer.
  let lastClick = {};
  function dropSecondClick(event) {
    const { target, detail, timeStamp, clientX: x, clientY: y } = event;
    if (!detail) return;
    const control = target.closest("button, a[href], summary, [type=checkbox], [type=radio]");
    const inDialog = Boolean(target.closest("dialog"));
    // Not every touch screen counts its taps.
    const isSecondTap =
      inDialog !== lastClick.inDialog &&
      timeStamp - lastClick.timeStamp < 500 &&
      Math.hypot(x - lastClick.x, y - lastClick.y) < 5;
    if (detail === 1 && !isSecondTap) {
      lastClick = { control, inDialog, timeStamp, x, y };
    } else if (control && (control !== lastClick.control || control.matches(SENDERS))) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  }
  const SENDERS = "[type=submit], [hx-post]";
  addEventListener("click", dropSecondClick, true);

  // Toasts

  const toasts = document.getElementById("toasts");
  const fade = (note) => setTimeout(() => note.remove(), note.matches(".error") ? 10000 : 5000);
  function toast(text, level = "success") {
    all(".toast", toasts).find((note) => note.textContent === text)?.remove();
    const note = document.createElement("div");
    note.className = `toast ${level}`;
    note.textContent = text;
    fade(toasts.appendChild(note));
  }
  all(".toast", toasts).forEach(fade);
  on("click", ".toast", (note) => note.remove());

  on("click", "[data-copy]", async (button) => {
    const text = button.dataset.copy || button.closest(".code").querySelector("code").textContent;
    try {
      await navigator.clipboard.writeText(text);
      toast("Copied");
    } catch {
      toast("The browser didn't allow copying. Select the text and copy it", "error");
    }
  });

  // Confirming

  function confirm(text, { confirmTitle, confirmLabel, confirmDanger } = {}) {
    const dialog = document.getElementById("confirm");
    const yes = dialog.querySelector("[value=yes]");
    dialog.querySelector("h2").textContent = confirmTitle ?? "Are you sure?";
    dialog.querySelector("p").textContent = text;
    yes.textContent = confirmLabel ?? "Confirm";
    yes.classList.toggle("danger", confirmDanger !== undefined);
    dialog.returnValue = "no";
    dialog.showModal();
    return new Promise((resolve) => {
      dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
    });
  }

  let isConfirmed = false;
  async function confirmSubmit(event) {
    const { target: form, submitter } = event;
    const asker = [submitter, form].find((element) => element?.dataset.confirm);
    if (!asker || isConfirmed) return;
    event.preventDefault();
    event.stopPropagation();
    if (!(await confirm(asker.dataset.confirm, asker.dataset))) return;
    isConfirmed = true;
    form.requestSubmit(submitter);
    isConfirmed = false;
  }
  // Listen in the capture phase, so that this comes before htmx's listener on the form.
  document.addEventListener("submit", confirmSubmit, true);

  document.addEventListener("htmx:confirm", async (event) => {
    const { question, elt, issueRequest } = event.detail;
    if (!question) return;
    event.preventDefault();
    if (await confirm(question, elt.closest("[hx-confirm]")?.dataset)) issueRequest(true);
    else untoggle(elt);
  });

  // Forms

  function showChosen() {
    for (const part of all("[data-show-when]")) {
      const [name, values] = part.dataset.showWhen.split("=");
      const chosen = new FormData(part.closest("form")).getAll(name);
      part.hidden = !values.split(",").some((value) => chosen.includes(value));
    }
  }
  document.addEventListener("change", showChosen);

  on("input", "[data-key-file] input", (input) => {
    let file;
    try {
      file = JSON.parse(input.value.trim());
    } catch {
      return; // A bare key has nothing to fill in, and the server explains a damaged file.
    }
    const fill = (name, value) => {
      if (typeof value === "string") input.form.elements[`auth-${name}`].value = value;
    };
    fill("issuer", file?.client_email);
    fill("token_url", file?.token_uri);
  });

  on("click", "[data-replace]", (button) => {
    const holder = button.closest(".secret");
    holder.classList.add("replacing");
    holder.querySelector("input").focus();
  });
  on("click", "[data-add-row]", (button) => {
    const template = button.closest("[data-rows]").querySelector(":scope > template");
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input, select, textarea")?.focus();
  });
  // A test's list grows by a blank copy of its last item, under the next number.
  on("click", "[data-add-item]", (button) => {
    const items = all("[data-item]", button.closest("fieldset"));
    const item = items.at(-1).cloneNode(true);
    const number = Number(item.querySelector("[name]").name.match(/#(\d+)$/)?.[1] ?? 1) + 1;
    all(".help, .errorlist", item).forEach((note) => note.remove());
    for (const input of all("[name]", item)) {
      input.name = `${input.name.replace(/#\d+$/, "")}#${number}`;
      input.id = input.closest(".field").querySelector("label").htmlFor = `id_${input.name}`;
      input.value = "";
      ["aria-invalid", "aria-describedby"].forEach((name) => input.removeAttribute(name));
    }
    item.ariaLabel = `Item ${items.length + 1}`;
    items.at(-1).after(item);
    item.querySelector("[name]").focus();
  });
  on("click", "[data-remove-row]", (button) => {
    const rows = button.closest("[data-rows]");
    button.closest("[data-row]").remove();
    all("[data-add-row]", rows).at(-1)?.focus();
    changed(rows);
  });

  // Row menus

  const closeMenus = (kept) =>
    all("details.menu[open]").forEach((menu) => (menu.open = menu === kept));
  document.addEventListener("click", ({ target }) =>
    closeMenus(target.closest("summary")?.parentElement),
  );
  document.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return;
    document.querySelector("details.menu[open] > summary")?.focus();
    closeMenus();
  });

  // htmx

  // A switch whose change wasn't saved must not look as if it was.
  function untoggle(element) {
    if (element.matches?.("input[type=checkbox]")) element.checked = !element.checked;
  }

  document.addEventListener("htmx:configRequest", ({ detail }) => {
    detail.headers["X-CSRFToken"] = document.body.dataset.csrf;
  });
  // On the request itself: an element that its own answer swaps out no longer bubbles events.
  document.addEventListener("htmx:beforeSend", ({ detail: { xhr, elt, target } }) => {
    target.classList.remove("load-failed");
    const fail = (text) => {
      untoggle(elt);
      if (elt.matches("[hx-get]")) target.classList.add("load-failed");
      if (text) toast(text, "error");
    };
    xhr.addEventListener("error", () => fail("Oktivo can't be reached. Check your connection"));
    xhr.addEventListener("load", () => {
      const sent = JSON.parse(xhr.getResponseHeader("X-Toasts") ?? "[]");
      sent.forEach(({ text, level }) => toast(text, level));
      if (xhr.status >= 400) fail(sent.length ? "" : "That didn't work. Reload and try again");
    });
  });

  // The server never sends a secret back, so a refused form keeps the typed ones here.
  let before = { secrets: [] };
  document.addEventListener("htmx:beforeSwap", ({ detail: { target, requestConfig } }) => {
    before = {
      isWrite: requestConfig.verb !== "get",
      isSent: !!requestConfig.triggeringEvent?.submitter?.matches("[data-enter], .primary"),
      focused: target.contains(document.activeElement) && document.activeElement,
      secrets: all("input[type=password]", target),
    };
  });
  document.addEventListener("htmx:afterSwap", ({ target }) => {
    showChosen();
    const invalid = before.isWrite && firstInvalid(target);
    if (invalid) restoreSecrets(target);
    // htmx gives the focus back to the button, from where the error may be out of sight.
    if (invalid && before.isSent) invalid.focus();
    const { focused } = before;
    if (!focused || focused.isConnected || document.activeElement !== document.body) return;
    const twin = focused.name && target.querySelector(`[name="${CSS.escape(focused.name)}"]`);
    const next = invalid || (twin?.type !== "radio" && twin) || target;
    if (next.tabIndex < 0) next.tabIndex = -1;
    next.focus({ preventScroll: !invalid });
  });

  function restoreSecrets(root) {
    for (const input of all("input[type=password]", root)) {
      const index = before.secrets.findIndex(({ name }) => name === input.name);
      if (index >= 0) input.value ||= before.secrets.splice(index, 1)[0].value;
      if (input.value) input.closest(".secret")?.classList.add("replacing");
    }
  }

  function firstInvalid(root) {
    const invalid = all("[aria-invalid=true], [data-invalid]", root);
    invalid.forEach((field) => field.closest("details")?.setAttribute("open", ""));
    return invalid[0];
  }

  showChosen();
  firstInvalid(document)?.focus();
  // Otherwise a refresh would send the form again, and make a second key or user.
  if (document.querySelector("[data-shown-once]")) history.replaceState(null, "", location.href);

  window.oktivo = { toast, confirm, on };
})();
