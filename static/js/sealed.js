// Keeps typed text through a reload of this tab. Any text may hold a key, so the tab stores only
// ciphertext. The key to that comes with the signed-in user's page, and is never stored.
(() => {
  const hex = document.querySelector("[data-seal-key]")?.dataset.sealKey;
  // Browsers offer encryption only to https and localhost. Without it nothing is kept.
  const canKeep = Boolean(hex && crypto.subtle);
  const raw = canKeep && Uint8Array.from(hex.match(/../g), (pair) => parseInt(pair, 16));
  const key = raw && crypto.subtle.importKey("raw", raw, "AES-GCM", false, ["encrypt", "decrypt"]);
  const toText = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
  const toBytes = (text) => Uint8Array.from(atob(text), (char) => char.charCodeAt(0));

  // One at a time, so that an older text can't land on a newer one.
  let queue = Promise.resolve();
  const inTurn = (work) => (queue = queue.then(work).catch(() => false));

  // Resolves to whether it was kept.
  const keep = (name, value) =>
    inTurn(async () => {
      if (!canKeep) return false;
      const iv = crypto.getRandomValues(new Uint8Array(12));
      const plain = new TextEncoder().encode(JSON.stringify(value));
      const sealed = await crypto.subtle.encrypt({ name: "AES-GCM", iv }, await key, plain);
      sessionStorage.setItem(name, `${toText(iv)}.${toText(new Uint8Array(sealed))}`);
      return true;
    });
  // Resolves to false if there is nothing, or if it is another user's.
  const recall = (name) =>
    inTurn(async () => {
      const [iv, sealed] = sessionStorage.getItem(name)?.split(".").map(toBytes) ?? [];
      if (!sealed) return false;
      const plain = await crypto.subtle.decrypt({ name: "AES-GCM", iv }, await key, sealed);
      return JSON.parse(new TextDecoder().decode(plain));
    });
  function forget(name) {
    sessionStorage.removeItem(name);
    inTurn(() => sessionStorage.removeItem(name));
  }

  window.oktivo.sealed = { keep, recall, forget };
})();
