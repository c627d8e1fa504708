// Pages work without this file. It adds the user's time zone, dialogs, copy buttons and error messages.
(() => {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  document.cookie = `zone=${zone}; path=/; max-age=31536000; samesite=lax`;

  const toast = document.getElementById("toast");
  let toastTimer;
  function showToast(text) {
    // A modal dialog covers everything outside it.
    (document.querySelector("dialog[open]") || document.body).append(toast);
    toast.textContent = text;
    toast.hidden = !text;
    clearTimeout(toastTimer);
    toastTimer = setTimeout(() => (toast.hidden = true), 8000);
  }
  for (const name of ["htmx:sendError", "htmx:timeout"]) {
    document.addEventListener(name, () => showToast("Loose Ends is not answering, so this page may be out of date."));
  }
  document.addEventListener("htmx:responseError", (event) => {
    const page = new DOMParser().parseFromString(event.detail.xhr.responseText, "text/html");
    const id = event.detail.xhr.status >= 500 && page.getElementById("request-id")?.textContent;
    const failure = page.getElementById("failure")?.textContent || "That did not work. Try again.";
    showToast(id ? `${failure} (Request ${id})` : failure);
  });

  // A live update replaces parts of the page. Keep each <details> open or closed as the user left it.
  const folds = new Map();
  document.addEventListener("click", (event) => {
    const fold = event.target.closest("summary")?.parentElement;
    if (fold?.id) folds.set(fold.id, !fold.open);
  });
  document.addEventListener("htmx:afterSettle", () => {
    for (const [id, open] of folds) document.getElementById(id)?.toggleAttribute("open", open);
  });

  // The page refreshes only when something happens, so count the time left down here.
  setInterval(() => {
    for (const left of document.querySelectorAll("#overview [data-seconds]")) {
      left.dataset.shownAt ||= Date.now() - 1000;
      const seconds = Math.abs(left.dataset.seconds - (Date.now() - left.dataset.shownAt) / 1000);
      const [size, unit] = [[172800, "d"], [7200, "h"], [0, "min"]].find(([from]) => seconds >= from);
      left.textContent = `${Math.max(1, Math.round(seconds / (size ? size / 2 : 60)))} ${unit}`;
    }
  }, 1000);

  document.addEventListener("htmx:beforeSwap", (event) => {
    // Replacing a button between its press and its release would lose the click, which may be on a batch's Stop.
    if (event.detail.target.matches("#live:active")) event.detail.shouldSwap = false;
  });

  const dialog = document.getElementById("dialog");
  document.addEventListener("htmx:afterSwap", (event) => {
    if (event.target === dialog) {
      if (!dialog.querySelector("form, section")) return dialog.close();
      if (!dialog.open) dialog.showModal();
      // Never focus the submit button: a second press of Enter must not move money.
      (dialog.querySelector("[role=alert]:not(#toast)") || dialog.querySelector("h2"))?.focus();
    }
    if (event.target.id === "detail") {
      folds.clear();
      event.target.scrollTop = 0;
      for (const row of document.querySelectorAll(".row")) {
        row.setAttribute("aria-current", row.pathname === location.pathname);
      }
      event.target.querySelector("h1")?.focus();
    }
  });

  dialog?.addEventListener("keydown", (event) => {
    // Enter after typing an amount must not send it.
    if (event.key === "Enter" && event.target.matches(".edits input")) event.preventDefault();
  });
  document.addEventListener("acted", (event) => {
    if (event.target.closest?.("dialog, #actions")) document.getElementById("detail")?.scrollTo({ top: 0 });
  });

  document.addEventListener("click", async (event) => {
    const target = event.target.closest("[data-copy], [data-dismiss], [data-toggles]");
    if (!target) return;
    if ("toggles" in target.dataset) {
      target.setAttribute("aria-expanded", target.getAttribute("aria-expanded") !== "true");
    } else if ("dismiss" in target.dataset) {
      if (!target.closest("dialog")) return;
      event.preventDefault();
      dialog.close();
    } else {
      try {
        await navigator.clipboard.writeText(target.dataset.copy);
        target.classList.add("copied");
        setTimeout(() => target.classList.remove("copied"), 1200);
      } catch {
        showToast("The browser does not allow copying here. Select the text instead.");
      }
    }
  });
})();
