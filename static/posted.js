// For a page that answers a POST and is not cached. Replacing its history entry makes it a GET,
// so Back and Reload open the page afresh instead of showing the browser's error about a form.
history.replaceState(history.state, "", location.href);
