// Typing @ in a note lists who can be mentioned. Tab reaches the list, and Escape closes it.
(() => {
  const typing = (box) => /(?:^|[\s(])@([\w.+'@-]*)$/.exec(box.value.slice(0, box.selectionStart))?.[1];
  const listOf = (box) => box.form.querySelector(".mentions");
  let latest = 0;

  function close(box) {
    latest++;
    listOf(box).replaceChildren();
  }

  document.addEventListener("input", async ({ target: box }) => {
    if (!box.dataset.mentions) return;
    const typed = typing(box);
    if (typed === undefined) return close(box);
    const mine = ++latest;
    const answer = await fetch(`${box.dataset.mentions}?q=${encodeURIComponent(typed)}`).catch(() => null);
    const html = answer?.ok && !answer.redirected ? await answer.text() : "";
    if (mine !== latest) return;
    listOf(box).innerHTML = html;
    listOf(box).scrollIntoView({ block: "nearest" });
  });

  document.addEventListener("click", ({ target }) => {
    if (!target.dataset.mention) return;
    const box = target.form.querySelector("[data-mentions]");
    const typed = typing(box);
    const start = box.selectionStart - (typed === undefined ? 0 : typed.length + 1);
    box.setRangeText(`@${target.dataset.mention} `, start, box.selectionStart, "end");
    box.dispatchEvent(new Event("change", { bubbles: true }));
    close(box);
    box.focus();
  });

  document.addEventListener("keydown", ({ key, target }) => {
    const box = target.form?.querySelector("[data-mentions]");
    if (key !== "Escape" || !box) return;
    close(box);
    box.focus();
  });
})();
