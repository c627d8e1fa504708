// The inbox's keyboard shortcuts, and opening the next case after a decision.
(() => {
  const find = (selector) => document.querySelector(selector);
  const prefers = (name) => localStorage.getItem(name) !== "off";
  for (const box of document.querySelectorAll("[data-preference]")) {
    box.checked = prefers(box.dataset.preference);
    box.addEventListener("change", () => localStorage.setItem(box.dataset.preference, box.checked ? "on" : "off"));
  }

  // Track the selected row here, because several keys can be pressed before the first response arrives.
  let current = find(".row[aria-current=true]");
  document.addEventListener("click", (event) => {
    current = event.target.closest(".row") || current;
    if (event.target.closest("[data-shows-keys]")) find("#keys").showModal();
  });
  function open(row) {
    row?.scrollIntoView({ block: "nearest" });
    row?.click();
  }
  function step(by) {
    const rows = [...document.querySelectorAll(".row")];
    const next = rows[current ? rows.indexOf(current) + by : 0];
    open(next || (by > 0 ? find(".rows .more a") : null));
  }
  // Until the next case has loaded, the buttons on screen are still those of the previous one.
  const press = (selector) => find(".row.htmx-request") || find(selector)?.click();

  const keys = {
    j: () => step(1),
    k: () => step(-1),
    c: () => press("#claim"),
    a: () => press("#actions .primary"),
    n: () => find("#note")?.focus(),
    "/": () => (find("#search").checkVisibility() ? find("[type=search]").select() : find(".back").click()),
    "?": () => find("#keys").showModal(),
  };
  document.addEventListener("keydown", (event) => {
    const typing = event.target.matches("input, textarea, select");
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && !event.repeat) {
      event.preventDefault();
      (find("#dialog[open] footer .primary") || event.target.closest(".note-form")?.querySelector("button"))?.click();
    } else if (find("dialog[open]") || event.ctrlKey || event.metaKey || event.altKey) {
      return;
    } else if (event.key === "Escape") {
      find(".filters[open]")?.removeAttribute("open");
      if (typing) event.target.blur();
    } else if (!typing && keys[event.key] && prefers("letter-keys")) {
      event.preventDefault();
      keys[event.key]();
    }
  });

  // After a decision, open the next case under a banner about the one just decided.
  let movingTo = null;
  document.addEventListener("decided", (event) => {
    const rows = [...document.querySelectorAll(".row")];
    const place = rows.indexOf(current);
    const next = [...rows.slice(place + 1), ...rows.slice(0, Math.max(place, 0))].find((row) => row.querySelector("[data-waiting]"));
    if (!next || !prefers("open-next") || find("#note")?.value) return;
    const followed = find("#followed");
    while (followed.children.length > 2) followed.lastElementChild.remove();
    htmx.ajax("GET", event.detail.follow, { source: followed, target: followed, swap: "afterbegin" });
    movingTo = next.pathname;
    open(next);
  });
  // This listens in the capture phase, so that the heading is described before app.js focuses it.
  document.addEventListener("htmx:afterSwap", (event) => {
    if (event.target.id !== "detail") return;
    const hasMovedOn = movingTo === location.pathname;
    movingTo = null;
    find("#next-case").hidden = !hasMovedOn;
    if (hasMovedOn) find("#standing").setAttribute("aria-describedby", "next-case");
    find(`.decided[data-case="${location.pathname}"]`)?.remove();
  }, true);

  // Leave empty filters out of the URL, so that it is easy to read and share.
  find("#search").addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (!value) formData.delete(name);
  });
})();
