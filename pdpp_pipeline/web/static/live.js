// The server renders the page; this only fetches it again and swaps the parts that change.
const part = (page, id) => page.getElementById(id);

async function refresh() {
  const response = await fetch(location.href);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // Neither an answer that is being typed nor text that is being selected is swept away.
  if (part(fresh, "prompt").dataset.request !== part(document, "prompt").dataset.request) {
    part(document, "prompt").replaceWith(part(fresh, "prompt"));
  }
  const [shown, run] = [part(document, "run"), part(fresh, "run")];
  if (getSelection().type !== "Range" && !shown.isEqualNode(run)) shown.replaceWith(run);
}

async function follow() {
  if (!document.hidden) {
    part(document, "lost").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(follow, 1000);
}

setTimeout(follow, 1000);
