// Rows of calls that load when opened, and a list that keeps itself fresh around the open ones.
(() => {
  const PAUSE = 5000;
  const byId = (id, root = document) => root.getElementById(id);

  // The event doesn't bubble, so it is caught on its way down.
  document.addEventListener("toggle", ({ target }) => target.matches(".call") && toggled(target), true);

  const rendered = new WeakSet(document.querySelectorAll(".call[open]"));
  function toggled(row) {
    if (rendered.delete(row)) return;
    if (byId("filters")) {
      const url = new URL(location);
      if (row.open) url.searchParams.set("log", row.id);
      else if (url.searchParams.get("log") === row.id) url.searchParams.delete("log");
      history.replaceState(history.state, "", url);
    }
    if (!row.open) return;
    const detail = row.querySelector(".list-detail");
    htmx.ajax("get", `/logs/${row.id}`, { source: detail, target: detail });
  }

  const openRow = document.querySelector(".call[open]");
  if (openRow?.getBoundingClientRect().top > innerHeight / 2) openRow.scrollIntoView();

  // The URL holds only the filters that are in use.
  document.addEventListener("htmx:configRequest", ({ detail: { elt, formData } }) => {
    if (elt.id !== "filters") return;
    for (const [name, value] of [...formData]) {
      if (!value || elt.elements[name].closest("[hidden]")) formData.delete(name);
    }
  });

  // Live refresh

  const live = byId("live");
  if (!live) return;
  live.checked = localStorage.getItem("live-logs") !== "off";
  live.addEventListener("change", () => localStorage.setItem("live-logs", live.checked ? "on" : "off"));

  function listUrl() {
    const url = new URL(location);
    url.searchParams.delete("log");
    return url.href;
  }

  async function refresh() {
    const url = listUrl();
    const headers = { "HX-Request": "true", "HX-Target": "results" };
    const answer = await fetch(url, { headers });
    if (!answer.ok || answer.headers.has("HX-Redirect")) return;
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    if (url !== listUrl() || !byId("rows", fresh)) return;
    byId("waiting").replaceWith(byId("waiting", fresh));
    if (byId("rows")) mergeRows(byId("rows"), [...byId("rows", fresh).children]);
    else document.querySelector(".calls")?.replaceWith(fresh.querySelector(".calls"));
    for (const id of ["recent-errors", "log-pager"]) {
      if (!isInUse(byId(id))) byId(id).replaceWith(byId(id, fresh));
    }
  }

  const isInUse = (element) => element.open || element.contains(document.activeElement);

  // A row that stays is never moved or replaced, so focus, selection and scrolling all hold.
  function mergeRows(list, rows) {
    const ids = new Set(rows.map(({ id }) => id));
    for (const old of [...list.children]) if (!ids.has(old.id) && !isInUse(old)) old.remove();
    for (const row of rows) {
      const old = byId(row.id);
      if (!old) {
        row.classList.add("is-new");
        list.insertBefore(row, [...list.children].find(({ id }) => id < row.id) ?? null);
      } else if (old.firstElementChild.innerHTML !== row.firstElementChild.innerHTML) {
        old.firstElementChild.replaceChildren(...row.firstElementChild.childNodes);
      }
    }
  }

  async function tick() {
    // A server that is restarting is asked again at the next tick.
    if (live.checked && !document.hidden) await refresh().catch(() => {});
    setTimeout(tick, PAUSE);
  }
  setTimeout(tick, PAUSE);
})();
