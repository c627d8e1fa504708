// Settings pages work without this file. It warns before an edit is lost, and ignores a second click.
(() => {
  const page = document.querySelector(".settings");
  const values = (form) => new URLSearchParams(new FormData(form)).toString();
  const forms = [...page.querySelectorAll("form[method=post]:not(.confirm > form, [data-nothing-to-lose])")];
  const loaded = new Map(forms.map((form) => [form, values(form)]));
  const edited = () => forms.filter((form) => form.isConnected && loaded.get(form) !== values(form));
  const title = (form) => form.ariaLabel || form.closest(".panel")?.querySelector("h2, h3")?.textContent.trim();
  let sentAt = -Infinity;
  // A request that was stopped or failed must not leave the page dead.
  const isSending = () => performance.now() - sentAt < 5000;

  page.addEventListener("submit", (event) => {
    if (event.defaultPrevented || event.target.method !== "post") return;
    const other = edited().find((form) => form !== event.target);
    const where = other && (title(other) ? `under “${title(other)}”` : "elsewhere on this page");
    if (isSending() || (other && !confirm(`What you entered ${where} is not saved. Go on and lose it?`))) {
      event.preventDefault();
    } else {
      sentAt = performance.now();
    }
  });
  page.addEventListener("input", () => {
    for (const note of page.querySelectorAll("[data-unsaved]")) note.hidden = !edited().includes(note.closest("form"));
  });
  addEventListener("beforeunload", (event) => {
    if (!isSending() && edited().length) event.preventDefault();
  });
  addEventListener("pageshow", () => (sentAt = -Infinity));

  page.addEventListener("keydown", (event) => {
    const asking = event.key === "Escape" && event.target.closest(".confirm[open]");
    if (!asking) return;
    asking.open = false;
    asking.querySelector("summary").focus();
  });

  // After a POST that was answered with a page, Reload and Back then fetch the page instead of posting again.
  // A lookup that was just added or renamed has a new address, which is that of its form.
  history.replaceState(history.state, "", page.querySelector("#saved ~ #lookup")?.action ?? location.href);
})();
