// Keeps what is typed in a note or a dialog until it is sent. Drafts are in this tab's session storage, by the
// form's address. A form takes part through `data-draft`, which holds the id of the person it was rendered for.
// Drafts are deleted when their author signs out, when someone else signs in, and after a day.
(() => {
  const person = document.currentScript.dataset.person;
  const FORMS = "form[data-draft]";
  // Choices and times are not kept: restored later, they would state something that the person no longer sees.
  const CONTROLS = "textarea, input:not([type]), .edits :is(input, select)";
  const LIFETIME = 24 * 3600 * 1000;

  let stored = { person, drafts: {} };
  try {
    stored = JSON.parse(sessionStorage.getItem("drafts")) || stored;
  } catch {
    // Without storage, drafts last until the page is left.
  }
  const { drafts } = stored;
  function discardAll() {
    for (const address in drafts) delete drafts[address];
  }
  function switchTo(author) {
    if (stored.person !== author) discardAll();
    stored.person = author;
  }
  if (person) switchTo(person);
  function save() {
    try {
      sessionStorage.setItem("drafts", JSON.stringify(stored));
    } catch {
      // As above.
    }
  }

  const addressOf = (form) => form?.getAttribute("action");
  const controlsOf = (form) => [...form.querySelectorAll(CONTROLS)].filter((each) => !each.closest("[data-no-draft]"));
  const property = (control) => (control.type === "checkbox" ? "checked" : "value");
  function discard(form) {
    delete drafts[addressOf(form)];
    save();
  }

  // A form that led to this page was accepted, unless this is the sign-in page or shows the form's refusal.
  const refused = addressOf(document.querySelector("form[data-draft]:has([role=alert])"));
  for (const [address, draft] of Object.entries(drafts)) {
    const wasAccepted = draft.isSending && person && address !== refused;
    if (wasAccepted || Date.now() - draft.at > LIFETIME) delete drafts[address];
    draft.isSending = false;
  }
  save();
  if (!person) return;

  function keep({ target: control }) {
    const form = control.closest(FORMS);
    if (form?.dataset.draft !== stored.person || !controlsOf(form).includes(control)) return;
    const values = { ...drafts[addressOf(form)]?.values, [control.name]: control[property(control)] };
    drafts[addressOf(form)] = { at: Date.now(), values };
    save();
  }
  document.addEventListener("input", keep);
  // mentions.js announces its edits with `change`. The browser also fires one when a sent note is replaced.
  document.addEventListener("change", (event) => event.isTrusted || keep(event));

  const refreshPreview = (form) => form.querySelector(".edits [hx-post]")?.dispatchEvent(new Event("input"));
  const seen = new WeakSet();
  function restore(form) {
    if (seen.has(form)) return;
    seen.add(form);
    // Someone else may have signed in from another tab since this page loaded.
    switchTo(form.dataset.draft);
    save();
    const values = drafts[addressOf(form)]?.values || {};
    const changed = controlsOf(form).filter((each) => each.name in values && each[property(each)] !== values[each.name]);
    for (const control of changed) control[property(control)] = values[control.name];
    if (!changed.length) return;
    const notice = form.querySelector("template");
    notice?.replaceWith(notice.content);
    if (changed.some((control) => control.closest(".edits"))) {
      form.querySelector(".edits").open = true;
      refreshPreview(form);
    }
  }
  document.addEventListener("htmx:load", () => document.querySelectorAll(FORMS).forEach(restore));

  function markSending(form, isSending) {
    const draft = drafts[addressOf(form)];
    if (draft) draft.isSending = isSending;
    save();
  }
  document.addEventListener("submit", ({ target: form }) => {
    if (form.matches("[data-signs-out]")) discardAll();
    markSending(form, true);
  }, true);
  document.addEventListener("htmx:beforeOnLoad", ({ detail: { elt, xhr } }) => {
    // A redirect is judged by the page that it leads to.
    if (!elt.matches(FORMS) || xhr.getResponseHeader("HX-Redirect")) return;
    if (xhr.status < 300) discard(elt);
    else markSending(elt, false);
  });
  for (const name of ["htmx:sendError", "htmx:timeout", "htmx:sendAbort"]) {
    document.addEventListener(name, ({ target }) => markSending(target, false));
  }

  document.addEventListener("click", ({ target }) => {
    if (!target.matches("[data-discards-draft], [data-replaces-draft]")) return;
    const form = target.closest("form");
    discard(form);
    if (!target.matches("[data-discards-draft]")) return;
    form.reset();
    refreshPreview(form);
    form.querySelector("h2").focus();
    target.closest(".notice").remove();
  }, true);
})();
