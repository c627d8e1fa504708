// The button stays hidden where it could not work. The browser's own Print always does.
Object.assign(document.getElementById("print"), { hidden: false, onclick: () => print() });
