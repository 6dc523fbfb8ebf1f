// The playground's chat. The server draws each event, and the model's words are added as text.
(() => {
  const { on, sealed, toast } = window.oktivo;
  const transcript = document.getElementById("transcript");
  const composer = document.getElementById("composer");
  const welcome = transcript?.querySelector(".empty");
  // The AbortController of the turn that is running.
  let turn = null;

  for (const select of document.querySelectorAll("[data-submits]")) {
    const shown = [...select.options].find((option) => option.defaultSelected) ?? select.options[0];
    let [isTyping, isLeaving] = [false, false];
    const submit = () => {
      isLeaving = true;
      select.form.submit();
    };
    // Each key changes a closed list at once, so a choice made by keys waits for Enter or Tab.
    const noteKey = (event) => {
      if (event.key === "Escape") shown.selected = true;
      if (event.key === "Enter" || event.key === "Tab") {
        if (shown.selected) return;
        event.preventDefault();
        return submit();
      }
      isTyping = true;
      setTimeout(() => (isTyping = false));
    };
    select.addEventListener("keydown", noteKey);
    select.addEventListener("keypress", noteKey);
    select.addEventListener("change", () => isTyping || submit());
    // It must never name another agent than the one that the page calls.
    select.addEventListener("blur", () => isLeaving || (shown.selected = true));
    // Back can bring a page as it was left: with the choice that led away from it.
    addEventListener("pageshow", () => ([shown.selected, isLeaving] = [true, false]));
  }

  // The pretend user lasts through a reload, and a change of agent. Variables are each agent's own.
  const caller = document.getElementById("caller");
  const VARIABLES = `variables:${caller?.dataset.agent}`;
  const details = () => [...caller.querySelectorAll(".field > :is([type=text], textarea)")];
  const cellsOf = (row) => [...row.querySelectorAll("[name]")];
  on("input", "#caller", () => {
    const rows = [...caller.querySelectorAll("[data-row]")];
    sealed.keep("caller", Object.fromEntries(details().map(({ name, value }) => [name, value])));
    sealed.keep(VARIABLES, rows.map((row) => cellsOf(row).map(({ value }) => value)));
  });
  async function recallCaller() {
    const kept = await sealed.recall("caller");
    for (const input of details()) {
      input.value ||= kept[input.name] ?? "";
      // It is sent with real calls, so it must be in sight.
      if (input.value) input.closest("details")?.setAttribute("open", "");
    }
    const template = caller.querySelector("[data-rows] > template");
    for (const values of (await sealed.recall(VARIABLES)) || []) {
      const row = template.content.cloneNode(true);
      cellsOf(row).forEach((cell, index) => (cell.value = values[index]));
      template.before(row);
    }
  }
  if (caller) recallCaller();

  on("submit", "#caller, #mode", (_, event) => event.preventDefault());
  on("change", "[name=mode]", (radio) => {
    for (const part of document.querySelectorAll("[data-mode]")) {
      part.hidden = part.dataset.mode !== radio.value;
    }
  });
  on("keydown", "#composer textarea", (_, event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  on("htmx:oobAfterSwap", "#calls", (calls) =>
    calls.firstElementChild.scrollIntoView({ block: "nearest", behavior: "smooth" }),
  );
  on("click", "[data-stop]", () => turn?.abort());

  on("click", "[data-start-over]", () => {
    turn?.abort();
    transcript?.replaceChildren(welcome);
    document.getElementById("calls")?.replaceChildren();
    const logs = document.getElementById("conversation-logs");
    const conversation = document.querySelector("[name=caller-conversation_id]");
    const [first, count = 1] = conversation.value.split("-");
    const next = `${first}-${Number(count) + 1}`;
    logs.href = logs.href.replace(conversation.value, next);
    conversation.value = next;
    toast("New conversation started");
  });

  on("submit", "[data-turn]", async (form, event) => {
    event.preventDefault();
    if (turn) return;
    const said = new FormData(form, event.submitter);
    if (form === composer && !said.get("message").trim()) return;
    setTurn(new AbortController());
    try {
      const response = await send(said);
      if (!response) return;
      transcript.querySelectorAll(".empty, [data-prompt]").forEach((stale) => stale.remove());
      if (form === composer) {
        speak("caller").append(said.get("message").trim());
        const box = composer.elements.message;
        if (box.value === said.get("message")) box.value = "";
      }
      transcript.scrollTop = transcript.scrollHeight;
      for await (const line of linesOf(response)) show(JSON.parse(line));
    } catch {
      if (!turn.signal.aborted) toast("The connection broke. The logs show what ran", "error");
    } finally {
      setTurn(null);
    }
  });

  function setTurn(next) {
    turn = next;
    transcript.ariaBusy = String(Boolean(turn));
    composer.querySelector("[type=submit]").hidden = Boolean(turn);
    composer.querySelector("[data-stop]").hidden = !turn;
    if (turn) return;
    // After a pause, so that a click meant for the last prompt can't answer this one.
    const buttons = transcript.querySelectorAll("[data-prompt] [type=submit]");
    setTimeout(() => buttons.forEach((button) => (button.disabled = false)), 500);
    for (const badge of transcript.querySelectorAll("[data-running]")) {
      badge.textContent = transcript.querySelector("[data-prompt]") ? "Waiting" : "See the logs";
    }
    if (document.activeElement.closest("#caller")) return;
    // Never focus Approve, which a stray Enter would press.
    (transcript.querySelector("[data-prompt] textarea") ?? composer.elements.message).focus();
  }

  // Returns nothing when the turn is refused, and then all that was typed stays.
  async function send(said) {
    const response = await fetch(composer.action, {
      method: "POST",
      body: new URLSearchParams([...new FormData(document.getElementById("caller")), ...said]),
      headers: {
        "X-CSRFToken": document.body.dataset.csrf,
        "HX-Request": "true",
        "HX-Current-URL": location.href,
      },
      signal: turn.signal,
    });
    const signIn = response.headers.get("HX-Redirect");
    if (signIn) return location.assign(signIn);
    if (response.ok) return response;
    const [refusal] = JSON.parse(response.headers.get("X-Toasts") ?? "[]");
    toast(refusal?.text ?? "That didn't work. Reload and try again", "error");
  }

  async function* linesOf(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let rest = "";
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      const lines = (rest + read.value).split("\n");
      rest = lines.pop();
      yield* lines;
    }
  }

  function show({ text, html }) {
    const { scrollHeight, scrollTop, clientHeight } = transcript;
    const follows = scrollHeight - scrollTop - clientHeight < 48;
    if (html === undefined) {
      const open = transcript.querySelector(":scope > .streamed:last-child");
      if (open) open.append(text);
      else if (text.trim()) speak("agent streamed").append(text.trimStart());
    } else {
      const drawn = document.createElement("template");
      drawn.innerHTML = html;
      for (const button of drawn.content.querySelectorAll("[data-prompt] [type=submit]")) {
        button.disabled = true;
      }
      [...drawn.content.children].forEach(place);
    }
    if (follows) transcript.scrollTop = transcript.scrollHeight;
  }

  function speak(who) {
    const bubble = document.createElement("p");
    bubble.className = `said ${who}`;
    return transcript.appendChild(bubble);
  }

  function place(element) {
    const waiting = transcript.querySelectorAll("[data-call]:not([data-settled])");
    const card = [...waiting].findLast(({ dataset }) => dataset.call === element.dataset.call);
    if (!card) return transcript.append(element);
    for (const slot of element.querySelectorAll("[data-slot]")) {
      card.querySelector(`[data-slot=${slot.dataset.slot}]`)?.replaceWith(slot);
    }
    card.toggleAttribute("data-settled", "settled" in element.dataset);
  }
})();
