// Importing from OpenAPI: the list of operations. A document's words are only ever written as text.
(async () => {
  const { on, toast } = window.oktivo;
  const byId = (id) => document.getElementById(id);
  const part = (root, name) => root.querySelector(`[data-part=${name}]`);
  const copy = (id) => byId(id).content.firstElementChild.cloneNode(true);
  const make = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });
  const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

  on("change", "[data-most-bytes]", (input) => {
    if (!(input.files[0]?.size > Number(input.dataset.mostBytes))) return;
    input.value = "";
    toast(`That file is too large: the limit is ${input.dataset.mostBytes >> 20} MB`, "error");
  });

  const list = byId("operations");
  if (!list) return;
  const listing = await fetch(list.dataset.url).then((reply) => reply.json()).catch(() => null);
  if (!listing) {
    list.firstElementChild.textContent = "The operations couldn't be loaded. Reload to try again.";
    return;
  }
  const taken = new Set(JSON.parse(byId("taken").textContent));
  // The tools that were imported earlier, by their operation's place.
  const imported = JSON.parse(byId("imported").textContent) || {};
  const written = new Set(listing.operations.map(({ name }) => name));
  const rows = listing.operations.map(drawRow);

  function drawRow(operation, place) {
    const element = copy("operation");
    const [, method, path] = operation.operation.match(/^(\S+) (.*)$/s);
    const box = Object.assign(element.querySelector("input"), { value: place });
    const words = [operation.operation, operation.name, operation.description, ...operation.tags];
    const row = { ...operation, element, box, place, words: words.join(" ").toLowerCase() };
    box.ariaLabel = `Import ${operation.name}`;
    part(element, "method").textContent = method;
    part(element, "method").classList.add({ GET: "info", DELETE: "danger" }[method] ?? "accent");
    part(element, "name").textContent = operation.name;
    part(element, "path").textContent = path;
    part(element, "tokens").textContent = `~${operation.tokens.toLocaleString("en")}`;
    element.dataset.place = place;
    if (imported[place]) flag(row, "Imported", "success");
    else if (taken.has(operation.name)) flag(row, "Name taken");
    else if (operation.warnings.length) flag(row, count(operation.warnings.length, "note"));
    return row;
  }

  function flag({ element }, textContent, tone = "warning") {
    const className = `badge ${tone}`;
    Object.assign(part(element, "flag"), { textContent, className, hidden: !textContent });
  }

  // Drawn on first use, so that thousands of rows stay light.
  function drawAbout(row) {
    if (row.about) return;
    row.about = row.element.querySelector("details").appendChild(copy("about"));
    row.input = row.about.querySelector("input");
    Object.assign(row.input, { name: `name-${row.place}`, value: row.name });
    part(row.about, "description").textContent = row.description;
    part(row.about, "parameters").textContent = `Parameters: ${row.parameters.join(", ") || "none"}`;
    part(row.about, "warnings").append(...row.warnings.map((text) => make("li", text)));
    part(row.about, "warnings").hidden = !row.warnings.length;
    if (imported[row.place]) explain(row, `You have this as ${imported[row.place]}. Tick it only to add a second copy.`);
    else offerName(row);
  }

  function offerName(row) {
    if (!taken.has(row.input.value)) return;
    rename(row, freeName(row.name));
    explain(row, `You already have a tool named ${imported[row.place] ?? row.name}. This one is added beside it.`);
  }

  // "Select all" never copies a tool that was imported earlier.
  const listSelectable = () => rows.filter(({ element, place }) => !element.hidden && !imported[place]);

  function freeName(name) {
    for (let n = 2; ; n++) {
      const free = `${name.slice(0, 63 - String(n).length)}_${n}`;
      if (!taken.has(free) && !written.has(free)) return written.add(free) && free;
    }
  }

  function rename(row, name) {
    if (row.input.value !== name) row.input.value = name;
    part(row.element, "name").textContent = name || row.name;
    const isTaken = taken.has(name.trim());
    flag(row, isTaken ? "Name taken" : name === row.name ? "" : "Renamed", "warning");
    explain(row, isTaken ? "A tool with this name already exists" : "", isTaken);
  }

  function explain(row, textContent, isError = false) {
    const className = `toned small ${isError ? "danger" : "warning"}`;
    Object.assign(part(row.about, "problem"), { textContent, className, hidden: !textContent });
    row.input.ariaInvalid = isError;
  }

  function unfold(row) {
    drawAbout(row);
    row.element.querySelector("details").open = true;
  }

  function filter() {
    const words = byId("search").value.toLowerCase().split(/\s+/);
    const tag = byId("tag").value;
    for (const row of rows) {
      const hasTag = !tag || row.tags.includes(tag);
      row.element.hidden = !(hasTag && words.every((word) => row.words.includes(word)));
    }
    tally();
  }

  function tally() {
    const shown = listSelectable();
    const picked = rows.filter(({ box }) => box.checked);
    const ticked = shown.filter(({ box }) => box.checked).length;
    const tokens = picked.reduce((sum, row) => sum + row.tokens, 0);
    const isOver = picked.length > Number(list.dataset.most);
    byId("all").checked = ticked > 0 && ticked === shown.length;
    byId("all").indeterminate = ticked > 0 && ticked < shown.length;
    byId("all").disabled = !shown.length;
    const which = Object.keys(imported).length ? " not yet imported" : "";
    byId("shown").textContent = shown.length ? `Select all ${shown.length.toLocaleString("en")}${which}` : "Nothing more to select";
    byId("unmatched").hidden = rows.some(({ element }) => !element.hidden);
    byId("save").disabled = !picked.length || isOver;
    byId("save").textContent = `Import ${picked.length ? count(picked.length, "tool") : "tools"}`;
    byId("total").textContent = isOver
      ? `Pick ${list.dataset.most} at most`
      : picked.length ? `About ${count(tokens, "token")} a turn` : "Pick at least one operation";
  }

  const rowOf = (element) => rows[element.closest(".operation").dataset.place];
  on("click", ".operation summary", (summary) => drawAbout(rowOf(summary)));
  on("input", ".about input", (input) => rename(rowOf(input), input.value));
  on("change", "[name=pick]", (box) => {
    const row = rowOf(box);
    if (box.checked && (taken.has(row.name) || imported[row.place])) {
      unfold(row);
      offerName(row);
    }
    tally();
  });
  on("change", "#all", ({ checked }) => {
    for (const row of listSelectable()) {
      row.box.checked = checked;
      if (checked && taken.has(row.name)) drawAbout(row);
    }
    tally();
  });
  on("input", "#search, #tag", filter);
  // Enter would otherwise save the import.
  on("keydown", "#search, .operation input", (_, event) => {
    if (event.key === "Enter") event.preventDefault();
  });

  document.addEventListener("htmx:afterSwap", () => {
    const refused = [...document.querySelectorAll("[data-refused]")];
    for (const { dataset: { refused: place }, textContent: problem } of refused) {
      unfold(rows[place]);
      flag(rows[place], "Can't be saved", "danger");
      explain(rows[place], problem, true);
      rows[place].element.hidden = false;
    }
    if (refused.length) rows[refused[0].dataset.refused].input.focus();
    tally();
  });

  const tags = [...new Set(rows.flatMap((row) => row.tags))].sort();
  byId("tag").append(...tags.map((tag) => new Option(tag, tag)));
  byId("tag").hidden = tags.length < 2;
  const skipped = byId("skipped");
  skipped.hidden = !listing.skipped.length;
  skipped.firstElementChild.textContent = `${count(listing.skipped.length, "operation")} can't be imported`;
  for (const { operation, reason } of listing.skipped) {
    const item = skipped.lastElementChild.appendChild(make("li", ""));
    item.append(make("code", operation), make("p", reason));
  }
  list.replaceChildren(...rows.map(({ element }) => element));
  filter();
})();
