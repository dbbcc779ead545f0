// "/" goes to the search box, and j and k to the next and the previous entry of a list.
document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  const step = { j: 1, k: -1 }[event.key];
  if (event.key === "/") {
    event.preventDefault();
    document.querySelector("input[name=q]").select();
  } else if (step) {
    const entries = [...document.querySelectorAll("[data-entry]")];
    entries[entries.indexOf(document.activeElement.closest("[data-entry]")) + step]?.focus();
  }
});
